"""A block's rows and moves as the kernel takes them, with the columns that the model makes after the table's own."""

import numpy as np

from treeproof.exact.kernel.layout import TIED, PackedMoves, pack_moves
from treeproof.model.ensemble import Ensemble, per_ensemble
from treeproof.model.trees import Trees
from treeproof.tables.grids import FLOAT64
from treeproof.tables.table import Table
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.ties.gathering import reach_of, tied_moves
from treeproof.threats.ties.layout import Ties


@per_ensemble
def plain_trees(ensemble: Ensemble, width: int) -> Trees:
    return ensemble.trees.headless.on_extended_rows(width)


def packed(
    ensemble: Ensemble, table: Table, allowed: AllowedMoves, budgets: np.ndarray
) -> tuple[PackedMoves, Ties | None]:
    """The moves, and the ties among them if there are any. No row will spend more than its budget."""
    x, formulas = table.values, ensemble.trees.formulas
    tied = tied_moves(allowed, table, formulas, budgets) if formulas or not allowed.is_listed else None
    allowed = tied.others if tied else allowed
    if any(column.excluded for column in table.columns):
        possible = [c.take(~table.is_excluded(c.values, c.columns).any(axis=1)) for c in allowed.choices]
        allowed = allowed._replace(choices=possible)
    grid, is_number = table.grid, [column.categories is None for column in table.columns]
    if formulas:
        x, n_made = formulas.extended(x), len(formulas.outputs)
        low, high = (np.hstack([ends, x[:, len(grid) :]]) for ends in (allowed.low, allowed.high))
        unit, down = (
            None if own is None else np.append(own, np.ones(n_made)) for own in (allowed.unit, allowed.unit_down)
        )
        allowed = allowed._replace(low=low, high=high, unit=unit, unit_down=down)  # type: ignore[arg-type]
        grid, is_number = np.append(grid, np.full(n_made, FLOAT64)), is_number + [True] * n_made
    if not tied:
        return pack_moves(x, grid, is_number, allowed), None
    ordered, inputs = reach_of(tied.ties), tied.ties.variables[: tied.ties.state[0]["inputs"]]
    moves = pack_moves(x, grid, is_number, allowed._replace(choices=[*allowed.choices, *tied.states, *ordered]))
    moves.columns["kind"][[choice.columns[0] for choice in ordered]] = TIED
    moves.must_move[:, inputs["column"]] = True  # an input needs options even where no tree splits on it
    return moves, tied.ties
