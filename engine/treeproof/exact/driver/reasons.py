"""Why a question can be left undecided for a row, and how a result says so."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from treeproof._support.results import Result

LIMIT = "The search reached its limit. A larger `max_nodes` or `timeout` may decide it."
NEAR_TIE = "The model's own rounding decides at some point within reach, and the search does not follow that."
UNCLOSED = (
    "Intervals could not settle some range of the columns that formulas tie together, as where a formula only just "
    "comes to a split. A `step` on those columns may decide it."
)
TOO_LARGE = "The row can reach more leaves of this model than the search can hold. Let fewer of its categories change."


@dataclass(frozen=True, repr=False, eq=False)
class ProofResult(Result):
    """A result with an answer for each row, some of which may be open."""

    _reason: np.ndarray | None = field(default=None, kw_only=True)  # a result of an earlier version has none

    @property
    def _n_rows(self) -> int:
        return len(self._table())

    @property
    def reason(self) -> np.ndarray:
        """For each row, a sentence on why it is not decided, or an empty string if it is."""
        return np.full(self._n_rows, "", object) if self._reason is None else self._reason

    def _with_reasons(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(reason=self._reason) if self._reason is not None and any(self._reason) else rows

    def __repr__(self) -> str:
        """A row at a limit is ordinary. Any other reason is one that the user can act on, so the first is shown."""
        reasons = () if self._reason is None else self._reason
        first = next((reason for reason in reasons if reason not in ("", LIMIT, NEAR_TIE)), "")
        return f"{type(self).__name__}({self._summary()}{'. ' * bool(first)}{first})"
