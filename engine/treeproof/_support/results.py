"""How a result shows itself, at a prompt and in Jupyter."""

from abc import ABC, abstractmethod
from html import escape

import pandas as pd

from treeproof._support.stored import Stored

MAX_ROWS, MAX_COLUMNS = 10, 12


class Result(Stored, ABC):
    """A dataclass that derives from this passes `repr=False`, so that it keeps this `repr`."""

    @abstractmethod
    def _summary(self) -> str:
        """The result in one line, which `repr` puts in brackets after the name of the class."""

    @abstractmethod
    def _table(self) -> pd.DataFrame:
        """The result in detail. Jupyter shows its first and last few rows."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._summary()})"

    def _repr_html_(self) -> str:
        table = self._table().to_html(max_rows=MAX_ROWS, max_cols=MAX_COLUMNS, border=0)
        return f"<p><code>{escape(repr(self))}</code></p>\n{table}"
