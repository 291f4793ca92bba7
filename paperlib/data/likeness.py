"""Whether a row looks like data. That tells a header from a first row, and swallowed rows from a long cell."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

Row = Sequence[str]
_DIGITS = re.compile(r"[-+−]?[.,]?\d([\d.,]|[eE][-+]?\d)*")


class Likeness(NamedTuple):
    """How many cells of a row look like those of their column, and how many do not."""

    like: int
    unlike: int


class _Column:
    def __init__(self, cells: Sequence[str]) -> None:
        filled = [cell for cell in cells if cell.strip()]
        # A label or a flag has very few values, and there even another number is out of place.
        self.by_value = 20 * len(set(filled)) <= len(filled)
        self.shapes = set(map(self.shape, filled))
        # A new kind of cell is a surprise only among numbers, or among a few words that keep coming back.
        self.is_regular = self.shapes == {"0"} or 0 < 4 * len(self.shapes) <= len(filled)

    def shape(self, cell: str) -> str:
        """All numbers have one shape, and so have all dates, or all codes of one kind."""
        text = cell.strip().casefold()
        return text if self.by_value else _DIGITS.sub("0", text)


class Sample:
    """Some rows of data, by which to judge whether another row is one too."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.columns = [_Column(cells) for cells in itertools.zip_longest(*rows, fillvalue="")]

    def compare(self, row: Row) -> Likeness:
        votes = [
            (column.shape(cell) in column.shapes, column.is_regular)
            for cell, column in zip(row, self.columns, strict=False)
            if cell.strip()
        ]
        return Likeness(sum(known for known, _ in votes), sum(regular and not known for known, regular in votes))
