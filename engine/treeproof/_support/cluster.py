"""Running work on a Dask cluster. Dask is an optional extra, so it is imported only on use."""

import itertools
import pickle
import warnings
from collections.abc import Callable, Iterable
from typing import Any


def connect(url: str) -> Any:
    """A `distributed.Client`, to use in a `with` block."""
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: pip install distributed") from None
    try:
        return Client(url, timeout=20, set_as_default=False)
    except OSError:
        raise OSError(f"No Dask scheduler answered at {url}.") from None


def map_blocks(url: str, function: Callable[..., Any], shared: Any, blocks: Iterable[tuple]) -> list[Any]:
    """Call `function(shared, *block)` on the workers for each block, and return the results in order.

    All that a worker needs travels in the tasks, so the scheduler can repeat those of a worker that is lost.
    """
    with connect(url) as client, warnings.catch_warnings():
        from distributed import as_completed

        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError:
            raise OSError(f"The scheduler {url} has no workers.") from None
        sent = client.submit(pickle.loads, pickle.dumps(shared), pure=False)
        futures = (client.submit(_numbered, n, function, sent, *block, pure=False) for n, block in enumerate(blocks))
        # Only a few blocks wait at a time, which bounds the scheduler's memory.
        at_once = 2 + 2 * sum(client.nthreads().values())
        running, results = as_completed(list(itertools.islice(futures, at_once)), loop=client.loop), {}
        for future in running:
            number, results[number] = future.result()
            running.update(list(itertools.islice(futures, 1)))
    return [results[number] for number in range(len(results))]


def _numbered(number: int, function: Callable[..., Any], *arguments: Any) -> tuple[int, Any]:
    return number, function(*arguments)
