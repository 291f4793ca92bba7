"""Reading CSV, with any separator."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from treeproof.tables.io.raw import RawColumn, RawTable, check_size
from treeproof.tables.io.sniffing import SAMPLE_ROWS, check_quotes, guess_separator, header_row, split_rows, usual_width


def read_csv(content: bytes, sep: str | None, header: int | None) -> RawTable:
    """Find the separator and the header from the first lines of UTF-8 text, and let Arrow read the rest."""
    start = content[: 1 << 22].splitlines(keepends=True)[: SAMPLE_ROWS + (header or 0)]
    lines = [line.decode(errors="ignore") for line in start]
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):  # Excel's own first line
        sep, lines[0] = sep or declared[1], "\n"
    sep = "\t" if sep in ("\\t", "tab") else sep
    if sep is not None and (len(sep) != 1 or not sep.isascii() or sep in '"\r\n'):
        raise ValueError(f"The option `sep` is one character, not {sep!r}.")
    sep = sep or guess_separator(lines)
    rows, last_lines = split_rows(lines, sep)
    check_quotes(content, sep, rows)  # first, since an open quote in the header or above it would hide the table
    at = header_row(rows, header)
    names, width = rows[at], usual_width(rows[at + 1 :]) or len(rows[at])
    surplus = names[width:] + [cell for row in rows[at + 1 :] if len(row) == width for cell in row[len(names) :]]
    if "".join(surplus).strip():
        raise ValueError(
            f"The header has {len(names)} cells, but the rows have {width}. Quote the cells that hold {sep!r}, "
            "or set the option `sep` or `header`."
        )
    check_size(width, "columns")
    body = pa.py_buffer(content)[sum(map(len, start[: last_lines[at]])) :]
    columns = []
    for written in _body(body, sep, width).columns:
        cells = written
        if pc.any(pc.starts_with(cells, " ")).as_py():  # Arrow takes a quote for text if a space comes before it
            cells = pc.replace_substring_regex(cells, r'^ +"(.*)" *$', r"\1")
        columns.append(RawColumn.of_text(written, cells))
    return RawTable([*names, *[""] * width][:width], columns.__getitem__, range(width), sep, at + 1)


def _body(body: pa.Buffer, sep: str, width: int) -> pa.Table:
    """The rows below the header, all as text. A row of another width is skipped if it is blank, and else refused."""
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
    check_size(table.num_rows * width, "cells")
    return table
