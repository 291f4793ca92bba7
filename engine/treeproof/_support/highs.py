"""SciPy's `milp` in a child process, so that it can be stopped.

HiGHS sees no signal, SciPy offers no way to interrupt it, and on a large program it reads the time, and highspy's
request to cancel, only now and then. A process can always be ended. This file is also the child's script, so it
imports nothing from the package.
"""

import atexit
import math
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

from scipy import optimize

GRACE = 2.0  # seconds past its time limit in which HiGHS may still hand over its best point
# A child takes most of a second to start, so it is kept for the next program. A fork must not share its parent's.
_idle: dict[int, list[subprocess.Popen]] = {}


def milp(cost: Any, *, options: dict[str, Any], **problem: Any) -> optimize.OptimizeResult:
    """As `scipy.optimize.milp`, with options of None left out. A solver that overruns its limit has found nothing."""
    options = {name: value for name, value in options.items() if value is not None}
    child = _child()
    try:
        result = _ask(child, {"c": cost, "options": options, **problem}, options.get("time_limit", math.inf) + GRACE)
    except TimeoutError:
        return optimize.OptimizeResult(x=None, fun=None, mip_dual_bound=None)
    _idle[os.getpid()].append(child)
    if isinstance(result, Exception):
        raise result
    return result


def _child() -> subprocess.Popen:
    idle = _idle.setdefault(os.getpid(), [])
    with suppress(IndexError):
        while (child := idle.pop()).poll() is not None:
            _end(child)
        return child
    # The child finds SciPy where this process did, and -P keeps this file's neighbours from hiding other modules.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    pipe = subprocess.PIPE
    child = subprocess.Popen([sys.executable, "-P", __file__], stdin=pipe, stdout=pipe, env=environment)
    _ask(child, None, math.inf)  # so that starting up counts against no time limit
    return child


def _ask(child: Any, problem: Any, seconds: float) -> Any:
    """The child's reply. If anything else ends the wait, the child is ended too."""

    def exchange() -> Any:
        try:
            pickle.dump(problem, child.stdin)
            child.stdin.flush()
            return pickle.load(child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise RuntimeError("The solver's process ended without an answer. It may have run out of memory.") from None

    deadline = time.monotonic() + seconds
    with ThreadPoolExecutor(1) as pool:
        try:
            reply = pool.submit(exchange)
            while time.monotonic() < deadline and wait([reply], 0.05).not_done:
                pass  # on some systems Ctrl-C is seen only between waits
            return reply.result(0)
        except BaseException:
            _end(child)
            raise


def _end(child: Any) -> None:
    child.kill()
    child.wait()
    child.stdout.close()
    with suppress(OSError):  # a part of the problem may still be waiting to be sent
        child.stdin.close()


@atexit.register
def _end_idle() -> None:
    for child in _idle.pop(os.getpid(), []):
        _end(child)


def _serve() -> None:
    """Solve on another thread, so that this one sees the parent's end of the pipe close even during a solve."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C stops
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # HiGHS prints a stray line now and then

    def solve(problem: Any) -> None:
        try:
            result = problem and optimize.milp(**problem)
        except Exception as error:
            result = error
        pickle.dump(result, replies)
        replies.flush()

    solver = ThreadPoolExecutor(1)
    try:
        while True:
            solver.submit(solve, pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


if __name__ == "__main__":
    _serve()
