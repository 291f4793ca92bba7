"""`metric.column_costs` for one move, in compiled code."""

import math

from treeproof._support.compiled import helper
from treeproof.tables.grids import LARGEST
from treeproof.threats.moves.metric import HUGE


@helper(inline=True)
def move_cost(own: float, value: float, unit: float, unit_down: float, power: float) -> float:
    """It is always finite, since a move that overflowed would look out of reach."""
    unit = unit if value > own else unit_down
    move = min(abs(value - own) / unit, LARGEST) if unit < math.inf else 0.0
    return move if power == 1 else min(move * move, HUGE) if power == 2 else 1.0 * (value != own)
