"""The cells of CSV and its relatives."""

import csv
import re
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from paperlib.data.entries import MAX_CELLS, MAX_COLUMNS, Cells, Entries, check_size, trimmed
from paperlib.data.header import SAMPLE_ROWS, header_row, usual_width
from paperlib.data.likeness import Sample
from paperlib.data.quotes import check_quotes

SEPARATORS = ",;\t|"


def read_delimited(content: bytes, sep: str | None, header: int | None) -> Cells:
    """`content` is in UTF-8."""
    start = content[: 1 << 22].splitlines(keepends=True)[: SAMPLE_ROWS + (header or 0)]
    lines = [line.decode(errors="ignore") for line in start]
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):  # Excel's own first line
        sep, lines[0] = sep or declared[1], "\n"
    sep = "\t" if sep in ("\\t", "tab") else sep
    if sep is not None and (len(sep) != 1 or not sep.isascii() or sep in '"\r\n'):
        raise ValueError(f"The option `sep` is one character, not {sep!r}.")
    sep = sep or max(SEPARATORS, key=lambda candidate: _regularity(_split(lines, candidate)[0]))
    rows, ends = _split(lines, sep)
    usual = usual_width(rows)
    # This comes first, since an open quote in the header or above it would hide the table.
    check_quotes(content, sep, Sample([row for row in rows if len(row) == usual][1:] or [[""] * usual]))
    at = header_row(rows, header)
    names, width = rows[at], usual_width(rows[at + 1 :]) or len(rows[at])
    if any(name.strip() for name in names[width:]) or any(
        cell.strip() for row in rows[at + 1 :] if len(row) == width for cell in row[len(names) :]
    ):
        raise ValueError(
            f"The header has {len(names)} cells, but the rows have {width}. Quote the cells that hold {sep!r}, "
            "or set the option `sep` or `header`."
        )
    check_size(width, MAX_COLUMNS, "columns")
    body = pa.py_buffer(content)[sum(map(len, start[: ends[at]])) :]
    columns = [Entries(trimmed(column)) for column in _parse(body, sep, width)]
    return Cells.of([*names, *[""] * width][:width], columns, sep)


def _split(lines: list[str], sep: str) -> tuple[list[list[str]], list[int]]:
    """The rows, and the line that each one ends on."""
    reader, rows, ends = csv.reader(lines, delimiter=sep, skipinitialspace=True), [], []
    # Python gives up at a very long cell, such as an open quote makes. The rows before it are sample enough.
    with suppress(csv.Error):
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


def _regularity(rows: list[list[str]]) -> tuple[int, int]:
    """The right separator gives the most rows one width. Decimal commas lose, as the header has none."""
    width = usual_width(rows)
    return sum(len(row) == width > 1 for row in rows), width


def _parse(body: pa.Buffer, sep: str, width: int) -> list[pa.ChunkedArray]:
    ragged = []

    def on_ragged(row: Any) -> str:
        if not row.text.replace(sep, "").strip(' \t\r\n"\x1a'):
            return "skip"
        ragged.append(row)
        return "error"

    if not body.size:
        raise ValueError("The table is empty: it has a header and no rows.")
    names = [str(j) for j in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 23),
            pyarrow.csv.ParseOptions(delimiter=sep, newlines_in_values=True, invalid_row_handler=on_ragged),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise ValueError(f"The file is not CSV: {str(error)[:200]}") from None
        raise ValueError(
            f"Row {ragged[0].number} below the header has {ragged[0].actual_columns} cells, not {width}: "
            f"{ragged[0].text[:80]!r}. Mend or remove it, or set the option `sep`."
        ) from None
    check_size(table.num_rows * width, MAX_CELLS, "cells")
    # Arrow takes a quote for text if a space comes before it.
    return [
        pc.replace_substring_regex(column, r'^ +"(.*)" *$', r"\1")
        if pc.any(pc.starts_with(column, " ")).as_py()
        else column
        for column in table.columns
    ]
