"""Judging the options that a search has chosen."""

from typing import Any

import numpy as np

from treeproof._support.compiled import helper
from treeproof.exact.kernel.layout import PackedMoves, Workspace
from treeproof.exact.kernel.relaxation import SumRanges
from treeproof.exact.kernel.several_sums import keep_if_wins
from treeproof.exact.kernel.winning import keep_witness
from treeproof.model.trees import Trees


@helper(inline=True)
def keep_guess(
    trees: Trees, moves: PackedMoves, task: Any, w: Workspace, s: SumRanges | None, witness: np.ndarray
) -> bool:
    """If the chosen options are within the limits and win, write them as the row's witness."""
    if s is None:
        return keep_witness(trees, moves, task, w, witness)
    return keep_if_wins(trees, moves, task, w, s, witness)
