"""The plain search settles nearly every small problem, so the other methods have to be made to take them."""

from contextlib import contextmanager
from unittest import mock

from treeproof.exact.driver import solver


def unfolded(is_on=True):
    """Each row walks the trees alone, as it otherwise does only where their branches join up."""
    return mock.patch.object(solver, "MAX_COPIES", 0 if is_on else solver.MAX_COPIES)


@contextmanager
def lagrangian_only(is_on=True):
    """Neither branch and bound nor the tabu search gets a node, so the Lagrangian search finds and proves all."""
    if not is_on:
        yield
        return
    with (
        mock.patch.multiple(solver, BRANCHING_NODES=0, BRANCHING_NODES_SUMMED=0, tabu_search=lambda *arguments: None),
        mock.patch("treeproof.exact.driver.bisection.BRANCHING_NODES", 0),
    ):
        yield
