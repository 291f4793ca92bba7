"""The cells of an Excel workbook."""

import io
import itertools
import warnings
import zipfile
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from paperlib.data.entries import MAX_BYTES, MAX_CELLS, Cells, Entries, check_size, trimmed
from paperlib.data.grids import EXACT
from paperlib.data.header import SAMPLE_ROWS, header_row


def read_workbook(content: bytes, sheet: str | None, header: int | None) -> Cells:
    import openpyxl

    n_sampled = SAMPLE_ROWS + (header or 0)
    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
        check_size(unpacked, MAX_BYTES, "bytes")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no values
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            rows = _rows(_choose(book, sheet), n_sampled)
    except ValueError:
        raise
    except Exception as error:  # zip, XML and openpyxl each have their own
        raise ValueError(f"The workbook is damaged or cut short, or is not .xlsx: {error}") from None
    width = max(map(len, rows), default=0)
    start = [[*map(_text, row), *[""] * (width - len(row))] for row in rows[:n_sampled]]
    margin = next((j for j in range(width) if any(row[j].strip() for row in start)), 0)
    at = header_row([row[margin:] for row in start], header)
    body = [row for row in rows[at + 1 :] if row]
    return Cells.of(start[at], [_entries([row[j] if j < len(row) else None for row in body]) for j in range(width)])


def _choose(book: Any, name: str | None) -> Any:
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some writers state them wrongly
    if name is None:
        found = [
            sheet
            for sheet in book.worksheets
            if sheet.sheet_state == "visible"
            and sum(len(row) - row.count(None) > 1 for row in itertools.islice(sheet.values, SAMPLE_ROWS)) > 1
        ] or book.worksheets[:1]
    else:
        found = [sheet for sheet in book.worksheets if sheet.title.casefold() == name.casefold()]
    if len(found) != 1:
        raise ValueError(f"The workbook has the sheets {book.sheetnames}. Choose one with the option `sheet`.")
    return found[0]


def _rows(sheet: Any, n_sampled: int) -> list[Sequence[Any]]:
    """The rows, only as far as their values reach: a cell that has nothing but a format may lie a million rows away.

    Empty rows are kept among the first `n_sampled`, since the option `header` counts them.
    """
    rows: list[Sequence[Any]] = []
    values, width, height = sheet.values, 0, 0
    for row in itertools.chain(itertools.islice(values, n_sampled), filter(None, values)):
        if count := len(row) - row.count(None):
            if len(known := row[:width]) - known.count(None) < count:
                width = max(j for j, cell in enumerate(row, 1) if cell is not None)
            height += 1
            check_size(width * height, MAX_CELLS, "cells")
            rows.append(row[:width])
        elif len(rows) < n_sampled:
            rows.append(())
    return rows


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell)


def _is_number(cell: Any) -> bool:
    return type(cell) in (int, float)


def _entries(cells: list[Any]) -> Entries:
    if all(cell is None or (_is_number(cell) and abs(cell) < EXACT) for cell in cells):
        return Entries(pa.chunked_array([cells], pa.float64()))
    distinct: dict[tuple[str, bool], int] = {}
    codes = [distinct.setdefault((_text(cell), _is_number(cell)), len(distinct)) for cell in cells]
    texts, is_number = zip(*distinct, strict=True)
    return Entries(trimmed(pa.chunked_array([texts])), pa.chunked_array([codes]), pa.chunked_array([is_number]))
