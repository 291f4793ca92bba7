"""What `prove` found, in numbers, in one sentence and as a figure."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass, field
from html import escape
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from treeproof._support.results import Result
from treeproof._support.style import BLUE, RED, STYLE, WIDTH
from treeproof.exact.pairs.curves import Curve
from treeproof.exact.pairs.wording import Wording, class_in_words
from treeproof.tables.differences import RowSnapshot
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
    _rows: RowSnapshot = field(kw_only=True)  # the pair, or without one a real row twice
    _scores: np.ndarray = field(kw_only=True)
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

    def to_frame(self) -> pd.DataFrame:
        """Lay the pair out for reading.

        Returns
        -------
        DataFrame
            The two rows side by side: first their scores, then the columns that differ, and then the others. It is
            empty unless the verdict is "fails".
        """
        if self.verdict != "fails":
            return pd.DataFrame(columns=list(self._wording.titles))
        cells = self._rows.frame.astype(object).T.iloc[np.argsort(same(*self._rows.values), kind="stable")]
        scores = [[float(f"{score:.6g}") for score in self._scores]]
        rows = pd.DataFrame([*scores, *cells.to_numpy()], [f"({self._wording.shown})", *cells.index], dtype=object)
        return rows.set_axis(list(self._wording.titles), axis=1)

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
        import matplotlib.pyplot as plt

        curve, ax = self._curve, ax or plt.subplots(figsize=(WIDTH, 2.6), layout="constrained")[1]
        n, width = len(curve.numbers), float(np.ptp(curve.numbers)) if len(curve.numbers) else 0.0
        x = np.append(
            curve.numbers,
            curve.numbers.max(initial=-np.inf if n else 0) + (width / 8 or 1) * np.arange(1, len(curve.labels) + 1),
        )
        is_one_line = same(*curve.scores).all()
        for k, colour in enumerate((BLUE, RED)):
            if k == 0 or not is_one_line:
                own = "0.35" if is_one_line else colour
                ax.step(x[:n], curve.scores[k, :n], where="post", color=own, lw=1.2)
                ax.plot(x[n:], curve.scores[k, n:], "_", color=own, ms=16, mew=1.5)
            if self.verdict == "fails" or not is_one_line:
                mark = curve.marks[k : k + (self.verdict == "fails")]
                ax.plot(x[mark], curve.scores[k, mark], "o", color=colour, label=self._wording.titles[k], zorder=3)
        if curve.labels:
            ticks = [tick for tick in ax.get_xticks() if n and x[0] <= tick <= x[n - 1]]
            labels = [*(f"{tick:g}" for tick in ticks), *(label[:24] for label in curve.labels)]
            slant: Any = {"rotation": 30, "ha": "right"} if sum(map(len, labels)) > 70 else {}
            ax.set_xticks([*ticks, *x[n:]], labels, parse_math=False, **slant)
            ax.margins(x=0.05 if n else 0.5 / len(x))
        ax.set_xlabel(curve.column, parse_math=False)
        ax.set_ylabel(self._wording.shown, parse_math=False)
        if ax.get_legend_handles_labels()[0]:
            ax.legend()
        return ax

    def _summary(self) -> str:
        return f"{self.verdict}. {self.sentence}{f' {self.reason}' * (self.verdict == 'unknown')}"

    def _table(self) -> pd.DataFrame:
        return self.to_frame()

    def _repr_html_(self) -> str:
        html = f"<p><b>{self.verdict.capitalize()}.</b> {escape(self._summary().partition(' ')[2])}</p>"
        if self.verdict == "fails":
            html += self.to_frame().head(MAX_SHOWN).to_html(border=0, na_rep="blank")
        if find_spec("matplotlib"):
            import matplotlib as mpl
            from matplotlib.figure import Figure

            with mpl.rc_context(STYLE), io.BytesIO() as picture:
                self.plot((figure := Figure((WIDTH * 0.8, 2.4))).subplots())
                figure.savefig(picture, format="png", dpi=100, metadata={"Software": None})
                data = base64.b64encode(picture.getvalue()).decode()
            text = escape(f"The {self._wording.shown} along {self._curve.column}")
            html += f'<img src="data:image/png;base64,{data}" alt="{text}" style="max-width: 100%">'
        return html
