"""Verifying the rows on a cluster."""

import threading

import pytest

from engine.tests.support.cluster import cluster
from engine.tests.support.loans import LIMITS
from treeproof.audit.measuring import rows
from treeproof.audit.measuring.rows import attack_rows


@pytest.mark.sweep
def test_a_cluster_that_loses_a_worker_gives_the_local_result(audited, monkeypatch):
    inputs, local = audited
    with cluster() as (url, workers):
        killed, real = threading.Event(), rows.map_blocks

        def blocks_then_kill(blocks):
            for number, block in enumerate(blocks):
                if number == 10:  # some blocks are done, and some are on the workers
                    workers[0].kill()
                    killed.set()
                yield block

        monkeypatch.setattr(rows, "map_blocks", lambda *given: real(*given[:3], blocks_then_kill(given[3])))
        remote = attack_rows(inputs.model, inputs.X, inputs.y, inputs.threat, LIMITS, url)
    assert killed.is_set() and remote.examples.equals(local.examples)
    assert all((getattr(remote, key) == getattr(local, key)).all() for key in ("verdict", "before", "after"))
