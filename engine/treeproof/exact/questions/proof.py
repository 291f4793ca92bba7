"""What `prove` found, in numbers, in one sentence and as a figure."""

from __future__ import annotations

import base64
from collections.abc import Callable
from dataclasses import dataclass, field
from html import escape
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from treeproof._support.results import Result
from treeproof.exact.pairs.curves import Curve
from treeproof.exact.pairs.plain import ShownPair
from treeproof.exact.pairs.wording import Wording, class_in_words
from treeproof.tables.table import same

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SHOWN = 30  # columns of a pair


@dataclass(frozen=True, repr=False, eq=False)
class Proof(Result):
    """What `prove` found. It is true only if its verdict is "holds".

    Attributes
    ----------
    verdict : {"holds", "fails", "unknown"}
        Whether the property is proved for the whole domain, is broken by `pair`, or is neither.
    pair : table or None
        Two rows of the domain, typed like its table, on which the model itself breaks the property by `lower`. They
        are as near to a real row as was cheap to find, and have its index. For `matches` they are one row twice.
    lower, upper : float
        Bounds on the largest violation, which hold at any limit. `upper` allows for the library's own rounding.
    exact : bool
        Whether only that rounding sets the bounds apart.
    reason : str
        Why the verdict is unknown or the bounds are not exact, or an empty string.
    real_pair : table or None
        The worst pair that was found in which one row is a row of the table.
    touched : float
        The share of the tried rows for which such a pair was found.
    n_rows : int
        How many of the table's rows were tried: all that are in the domain, unless they are many or time ran short.
    """

    verdict: Literal["holds", "fails", "unknown"]
    pair: Any
    lower: float
    upper: float
    exact: bool
    reason: str
    real_pair: Any
    touched: float
    n_rows: int
    _wording: Wording = field(kw_only=True)
    _pairs: tuple[ShownPair, ...] = field(kw_only=True)  # the pair and the real pair, of those that there are
    _curve: Curve = field(kw_only=True)

    def __bool__(self) -> bool:
        return self.verdict == "holds"

    @property
    def sentence(self) -> str:
        """The verdict in plain words."""
        return self._sentence(class_in_words)

    def _sentence(self, name_of: Callable[[Any], str]) -> str:
        n_touched = round(self.touched * self.n_rows) if self.n_rows else 0
        bounds = self.lower, self.lower if self.exact else self.upper
        return self._wording.sentence(self.verdict, bounds, (n_touched, self.n_rows), name_of)

    def to_frame(self, real: bool = False) -> pd.DataFrame:
        """Lay the pair out for reading.

        Parameters
        ----------
        real : bool, default False
            Whether to take `real_pair` instead.

        Returns
        -------
        DataFrame
            The two rows side by side: first their scores, in brackets, then the columns that differ, and then the
            others. It is empty if there is no such pair.
        """
        words, titles = self._wording, list(self._wording.titles)
        if len(self._pairs) <= real:
            return pd.DataFrame(columns=titles)
        rows, scores = self._pairs[real]
        cells = rows.frame.astype(object).T.iloc[np.argsort(same(*rows.values), kind="stable")]
        lines = {f"({kind}{words.whose})": [float(f"{score:.6g}") for score in both] for kind, both in scores.items()}
        return pd.DataFrame([*lines.values(), *cells.to_numpy()], [*lines, *cells.index], titles, object)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the score along the column in which the pair differs, with all other columns as the pair has them.

        Without a pair, the line goes through a row of the table.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default that is a new figure.

        Returns
        -------
        Axes
        """
        from treeproof.exact.pairs.drawing import draw_curve

        return draw_curve(self._curve, self._wording, self.verdict == "fails", ax)

    def _summary(self) -> str:
        return f"{self.verdict}. {self.sentence}{f' {self.reason}' * (self.verdict == 'unknown')}"

    def _table(self) -> pd.DataFrame:
        return self.to_frame()

    def _repr_html_(self) -> str:
        html = f"<p><b>{self.verdict.capitalize()}.</b> {escape(self._summary().partition(' ')[2])}</p>"
        rows, real = self.to_frame(), self.to_frame(real=True)
        if len(real) and not real.equals(rows):
            rows = pd.concat({"the worst pair": rows, "the worst with a real row": real}, axis=1)
        html += rows.head(MAX_SHOWN).to_html(border=0, na_rep="blank") if len(rows) else ""
        if find_spec("matplotlib"):  # which only the engine's extra `audit` installs
            from treeproof.exact.pairs.drawing import as_png

            picture = base64.b64encode(as_png(self._curve, self._wording, self.verdict == "fails")).decode()
            text = escape(f"The {self._wording.kind}{self._wording.whose} along {self._curve.column}")
            html += f'<img src="data:image/png;base64,{picture}" alt="{text}" style="max-width: 100%">'
        return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
