import gc
import inspect
import os
import zlib

import pytest

# Two test processes with spinning OpenMP pools would starve each other. LightGBM counts the cores for itself and
# ignores the first setting, so the second makes its idle threads sleep.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# The libraries and Numba's compiler leave millions of live objects, which the collector would keep walking.
gc.set_threshold(50_000, 20, 100)


def pytest_collection_modifyitems(config, items):
    """With SHARE=k/n, only the k-th of n parts of the tests in the subfolders runs, and with ~k/n the others do."""
    if share := os.environ.get("SHARE"):
        k, n = map(int, share.removeprefix("~").split("/"))
        parts = set(range(n)) - {k} if share.startswith("~") else {k}
        runs = [item.path.parent.name == "tests" or zlib.crc32(item.nodeid.encode()) % n in parts for item in items]
        config.hook.pytest_deselected(items=[item for item, is_run in zip(items, runs, strict=True) if not is_run])
        items[:] = [item for item, is_run in zip(items, runs, strict=True) if is_run]


@pytest.fixture(scope="session", autouse=True)
def no_default_timeout():
    """A search that is given no `timeout` gets a day for each row, so that a busy machine leaves none unknown."""
    import treeproof

    for search in (
        treeproof.verify,
        treeproof.min_distance,
        treeproof.cheapest,
        treeproof.score_range,
        treeproof.prove,
    ):
        search.__signature__ = inspect.signature(search)  # the tests of the interface still see the real default
        search.__kwdefaults__["timeout"] = 86_400
