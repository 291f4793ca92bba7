"""A table as its file stores it, and the limits on its size. The reader of each format gives a `RawTable`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from treeproof._support.spelling import WHITESPACE

LIMITS = {"bytes": 1_000_000_000, "cells": 100_000_000, "columns": 10_000}  # bytes count after decompression


class RawColumn(NamedTuple):
    """One column as its file stores it: numbers, flags or trimmed text.

    Workbooks and Parquet files store a repeated text once, and writing it out for every row could fill the memory.
    So where there are `codes`, `values` has only the distinct cells, and `codes` says which of them each row has.
    """

    values: pa.ChunkedArray
    codes: pa.ChunkedArray | None = None
    is_number: pa.ChunkedArray | None = None  # the `values` that a workbook stored as numbers, in a column of text
    written: pa.ChunkedArray | None = None  # the text of `values` with the spaces around it, if any has some
    fault: str = ""  # why the column cannot be used, which is raised only if the column is asked for

    @classmethod
    def of_text(cls, written: pa.ChunkedArray, values: pa.ChunkedArray | None = None, **fields: Any) -> Self:
        """A column of text, with its cells trimmed. `values` are the cells to trim, if they are not `written`."""
        written = written.cast(pa.string())
        values = trimmed(written if values is None else values)
        return cls(values, written=None if values.equals(written) else written, **fields)

    def by_row(self, results: pa.ChunkedArray) -> pa.ChunkedArray:
        """Expand one result for each of `values` to one for each row."""
        return results if self.codes is None else results.take(self.codes)

    def is_filled(self) -> pa.ChunkedArray:
        is_text = self.values.type == pa.string()
        return self.by_row(pc.not_equal(self.values, "") if is_text else self.values.is_valid()).fill_null(False)


class RawTable(NamedTuple):
    """A file's columns. `read` gives the one at a position, so that a Parquet column that nobody needs stays unread."""

    names: list[str]
    read: Callable[[int], RawColumn]
    cheapest_first: Sequence[int]  # the positions, by their cost to read
    separator: str | None = None
    header_row: int | None = None  # counted from 1. A Parquet file has none, and records each column's type.
    index_names: Sequence[str] = ()  # the columns that pandas stored its index in
    is_encoding_guessed: bool = False


def check_size(size: int, unit: str) -> None:
    if size > LIMITS[unit]:
        raise ValueError(f"The table is larger than the limit of {LIMITS[unit]:,} {unit}.")


def trimmed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim(text.cast(pa.string()), WHITESPACE)
