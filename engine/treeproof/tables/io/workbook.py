"""Reading Excel's .xlsx workbooks."""

import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from treeproof.tables.grids import EXACT
from treeproof.tables.io.raw import RawColumn, RawTable, check_size
from treeproof.tables.io.sniffing import SAMPLE_ROWS, header_row


def read_workbook(content: bytes, sheet: str | None, header: int | None) -> RawTable:
    import openpyxl

    n_sampled = SAMPLE_ROWS + (header or 0)
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        check_size(sum(member.file_size for member in archive.infolist()), "bytes")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no values
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            chosen = _choose_sheet(book, sheet)
            has_formulas = re.search(rb"<(\w+:)?f[ >/]", archive.read(chosen._worksheet_path))
            rows = _sheet_rows(_with_uncalculated(content, chosen) if has_formulas else chosen.values, n_sampled)
    except ValueError:
        raise
    except Exception as error:  # zip, XML and openpyxl each have their own
        raise ValueError(f"The workbook is damaged or cut short, or is not .xlsx: {error}") from None
    width = max(map(len, rows), default=0)
    start = [[*map(_cell_text, row), *[""] * (width - len(row))] for row in rows[:n_sampled]]
    margin = next((j for j in range(width) if any(row[j].strip() for row in start)), 0)
    at = header_row([row[margin:] for row in start], header)
    body = [row for row in rows[at + 1 :] if row]
    columns = [_sheet_column([row[j] if j < len(row) else None for row in body]) for j in range(width)]
    return RawTable(start[at], columns.__getitem__, range(width), header_row=at + 1)


def _choose_sheet(book: Any, name: str | None) -> Any:
    """The sheet of that name, or else the only visible one with several rows of several cells."""

    def has_table(sheet: Any) -> bool:
        return sum(len(row) - row.count(None) > 1 for row in itertools.islice(sheet.values, SAMPLE_ROWS)) > 1

    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some writers state them wrongly
    if name is None:
        found = [s for s in book.worksheets if s.sheet_state == "visible" and has_table(s)] or book.worksheets[:1]
    else:
        found = [s for s in book.worksheets if s.title.casefold() == name.casefold()]
    if len(found) != 1:
        raise ValueError(f"The workbook has the sheets {book.sheetnames}. Choose one with the option `sheet`.")
    return found[0]


class _Uncalculated(NamedTuple):
    """A formula that no spreadsheet has calculated, so that the file does not hold its value."""

    cell: str


def _with_uncalculated(content: bytes, sheet: Any) -> Iterator[Sequence[Any]]:
    """The rows' values, with an `_Uncalculated` in place of each formula whose value the file lacks.

    A script stores either nothing for a formula, or else a 0 together with a request to recalculate on loading.
    """
    import openpyxl

    formulas = openpyxl.load_workbook(io.BytesIO(content), read_only=True)[sheet.title]
    formulas.reset_dimensions()
    settings = zipfile.ZipFile(io.BytesIO(content)).read("xl/workbook.xml")
    placeholders = (None, 0) if re.search(rb'fullCalcOnLoad="(1|true)"', settings) else (None,)
    for stored, written in zip(sheet.rows, formulas.rows, strict=True):
        yield [
            # A formula that gives empty text also has no stored value, but its type shows that it was calculated.
            _Uncalculated(formula.coordinate)
            if formula.data_type == "f" and cell.value in placeholders and cell.data_type not in ("s", "str", "b")
            else cell.value
            for cell, formula in zip(stored, written, strict=True)
        ]


def _sheet_rows(values: Iterator[Sequence[Any]], n_sampled: int) -> list[Sequence[Any]]:
    """The rows, only as far as their values reach: a cell that has nothing but a format may lie a million rows away.

    Empty rows are kept among the first `n_sampled`, since the option `header` counts them.
    """
    rows: list[Sequence[Any]] = []
    width = height = 0
    for row in itertools.chain(itertools.islice(values, n_sampled), filter(None, values)):
        if count := len(row) - row.count(None):
            if len(known := row[:width]) - known.count(None) < count:
                width = max(j for j, cell in enumerate(row, 1) if cell is not None)
            height += 1
            check_size(width * height, "cells")
            rows.append(row[:width])
        elif len(rows) < n_sampled:
            rows.append(())
    return rows


def _cell_text(cell: Any) -> str:
    return "" if cell is None else "0" if isinstance(cell, _Uncalculated) else str(cell)


def _sheet_column(cells: list[Any]) -> RawColumn:
    if all(cell is None or (type(cell) in (int, float) and abs(cell) < EXACT) for cell in cells):
        return RawColumn(pa.chunked_array([cells], pa.float64()))
    distinct: dict[tuple[str, bool], int] = {}
    codes = [distinct.setdefault((_cell_text(cell), type(cell) in (int, float)), len(distinct)) for cell in cells]
    texts, is_number = zip(*distinct, strict=True)
    column = RawColumn.of_text(
        pa.chunked_array([texts]), codes=pa.chunked_array([codes]), is_number=pa.chunked_array([is_number])
    )
    if formula := next((cell for cell in cells if isinstance(cell, _Uncalculated)), None):
        return column._replace(
            fault=f"has a formula in cell {formula.cell} whose value the file does not hold, as when a script has "
            "written it. Open the workbook in a spreadsheet, recalculate it and save it, or write plain values."
        )
    return column
