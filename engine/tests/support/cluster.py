"""A real Dask scheduler on loopback, with two worker processes that each have a folder of their own."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from distributed import LocalCluster

from engine.tests.support.waiting import PATIENCE


@contextmanager
def cluster():
    local = LocalCluster(n_workers=0, host="127.0.0.1", protocol="tcp", dashboard_address=None)
    with local, tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address, "--host", "127.0.0.1"]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard"]
        workers = []
        for name in "ab":
            Path(folder, name).mkdir()
            workers.append(subprocess.Popen(command, cwd=Path(folder, name), stderr=subprocess.DEVNULL))
        try:
            local.wait_for_workers(2, timeout=PATIENCE)
            yield local.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
