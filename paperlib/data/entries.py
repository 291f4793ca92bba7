"""What the reader of each format hands back: columns of uninterpreted cells, within the limits on a table's size."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

MAX_BYTES = 1_000_000_000  # after decompression
MAX_CELLS = 100_000_000
MAX_COLUMNS = 10_000
BLANK = " \t\r\n\0\u00a0\u202f\u3000\u200b\ufeff"


def check_size(size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise ValueError(f"The table is larger than the limit of {limit:,} {unit}.")


@dataclass(frozen=True)
class Entries:
    """One column's numbers, flags or trimmed text.

    Workbooks and Parquet files store a repeated text once, and writing it out for every row could fill the memory.
    So where there are `codes`, `values` has only the distinct cells, and `codes` says which of them each row has.
    `is_number` marks the `values` that a workbook stores as numbers in a column of text, as Python writes them.
    """

    values: pa.ChunkedArray
    codes: pa.ChunkedArray | None = None
    is_number: pa.ChunkedArray | None = None

    def by_row(self, results: pa.ChunkedArray) -> pa.ChunkedArray:
        """A result for each row, from one for each of `values`."""
        return results if self.codes is None else results.take(self.codes)

    def filled(self) -> pa.ChunkedArray:
        """Whether each row has something in this column."""
        is_text = self.values.type == pa.string()
        return self.by_row(pc.not_equal(self.values, "") if is_text else self.values.is_valid()).fill_null(False)


def trimmed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim(text.cast(pa.string()), BLANK)


@dataclass(frozen=True)
class Cells:
    """A file's columns. `read` gives the one at a position, so that a column that nobody needs can stay unread.

    `cheapest_first` orders the positions by their cost to read. `separator` stood between the cells of a text file.
    """

    names: list[str]
    read: Callable[[int], Entries]
    cheapest_first: list[int]
    separator: str | None = None

    @classmethod
    def of(cls, names: list[str], columns: list[Entries], separator: str | None = None) -> "Cells":
        return cls(names, columns.__getitem__, list(range(len(columns))), separator)
