"""Running compiled code over blocks of rows, on threads that Ctrl-C can stop."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

import numpy as np
from joblib import effective_n_jobs
from tqdm import tqdm

T = TypeVar("T")
TICK = 0.01  # seconds between updates of the clock
STOP_WAIT = 1.0  # seconds to wait for work that has been told to stop
_worker = threading.local()  # holds `clock` on the threads that `over_rows` starts


def interruptible(work: Callable[[np.ndarray], T]) -> T:
    """Call `work(clock)` once, as `over_rows` would. Inside the work of another call, it shares that one's clock."""
    if hasattr(_worker, "clock"):
        return work(_worker.clock)
    return over_rows(lambda _, clock: work(clock), 1, n_jobs=1)[0]


def over_rows(
    work: Callable[[slice, np.ndarray], T],
    n_rows: int,
    *,
    n_jobs: int | None,
    block: int | None = None,
    progress: bool | None = False,
) -> list[T]:
    """Call `work(rows, clock)` for each block of rows, and give the results in order.

    Compiled code can neither read the time nor see a signal, so this thread does both for it: `clock[0]` is the
    seconds so far, and infinity once the work should stop. With `progress=None`, only a terminal gets a bar.
    """
    clock, start = np.zeros(1), time.monotonic()
    threads = effective_n_jobs(n_jobs)
    hidden = None if progress is None else not progress
    bar = tqdm(total=n_rows, unit="row", disable=hidden, delay=0 if progress else 1, leave=False)
    # Many blocks let threads finish together and a bar move, but each adds some overhead in Python.
    size = block or int(np.clip(n_rows // (1 if threads == 1 and bar.disable else 8 * threads), 16, 2048))
    blocks = [slice(first, min(first + size, n_rows)) for first in range(0, n_rows, size)]

    def run(rows: slice) -> T:
        _worker.clock = clock
        result = work(rows, clock)
        bar.update(rows.stop - rows.start)
        return result

    pool = ThreadPoolExecutor(threads)
    futures: list[Future[T]] = []
    try:
        futures.extend(pool.submit(run, rows) for rows in blocks)
        for future in futures:
            while wait([future], TICK).not_done:
                clock[0] = time.monotonic() - start
            clock[0] = time.monotonic() - start
            future.result()
        return [future.result() for future in futures]
    finally:
        clock[0] = np.inf
        pool.shutdown(wait=False, cancel_futures=True)
        # A thread that Numba is still compiling for cannot look at the clock. It stops by itself afterwards.
        wait([future for future in futures if future.running()], STOP_WAIT)
        bar.close()
