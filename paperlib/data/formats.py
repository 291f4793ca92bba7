"""Reading CSV, Excel and Parquet files into raw columns, within limits on their size. `reading.py` gives them types."""

import bz2
import gzip
import io
import itertools
import json
import lzma
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from bs4 import UnicodeDammit

from paperlib.data.grids import EXACT
from paperlib.data.sniffing import SAMPLE_ROWS, check_quotes, guess_separator, header_row, split_rows, usual_width
from paperlib.data.spelling import WHITESPACE

MAX_BYTES = 1_000_000_000  # after decompression
MAX_CELLS = 100_000_000
MAX_COLUMNS = 10_000
WESTERN = "cp1252"  # a few accented words cannot tell code pages apart, so this is the only one that is assumed
_PARQUET_TEXT = (pa.string(), pa.large_string(), pa.string_view())


class RawColumn(NamedTuple):
    """One column as its file stores it: numbers, flags or trimmed text.

    Workbooks and Parquet files store a repeated text once, and writing it out for every row could fill the memory.
    So where there are `codes`, `values` has only the distinct cells, and `codes` says which of them each row has.
    """

    values: pa.ChunkedArray
    codes: pa.ChunkedArray | None = None
    is_number: pa.ChunkedArray | None = None  # the `values` that a workbook stored as numbers, in a column of text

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


def read_raw(
    path: Path, sep: str | None = None, encoding: str | None = None, header: int | None = None, sheet: str | None = None
) -> RawTable:
    """Read a file in the format that its first bytes show. The options are those of `read_table`."""
    content = _decompressed(path)
    if content.startswith(b"PAR1"):
        return _read_parquet(content)
    if content.startswith(b"PK\x03\x04"):
        return _read_workbook(content, sheet, header)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("This is an old (.xls) or password-protected workbook. Save it as .xlsx or CSV.")
    return _read_csv(_as_utf8(content, encoding, path.name), sep, header)


def _check_size(size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise ValueError(f"The table is larger than the limit of {limit:,} {unit}.")


def _trimmed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim(text.cast(pa.string()), WHITESPACE)


def _open_only_member(path: Path) -> Any:
    archive = zipfile.ZipFile(path)
    members = [m for m in archive.namelist() if not m.endswith("/") and not m.startswith("__MACOSX")]
    if len(members) != 1:
        raise ValueError(f"The archive holds {len(members)} files. Unpack it, and name the table.")
    return archive.open(members[0])


def _decompressed(path: Path) -> bytes:
    _check_size(path.stat().st_size, MAX_BYTES, "bytes")
    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _open_only_member}
    openers[".zst"] = lambda path: pa.input_stream(path, "zstd")
    if not (opener := openers.get(path.suffix.lower())):
        return path.read_bytes()
    content = io.BytesIO()
    try:
        with opener(path) as file:
            while content.tell() <= MAX_BYTES and content.write(file.read(1 << 24)):
                pass
    except Exception as error:  # each decompressor has errors of its own
        raise ValueError(f"The file cannot be unpacked: {error}") from None
    _check_size(content.tell(), MAX_BYTES, "bytes")
    return content.getvalue()


def decode_text(content: bytes, encoding: str | None = None) -> tuple[str, str]:
    """The text without a byte-order mark, and its encoding: Unicode if the bytes are valid in it, or else `WESTERN`.

    Statistical detectors are not used: they take UTF-8 with many symbols for a code page, or a table that starts
    with "ID3" for music. `json.detect_encoding` tells UTF-8, UTF-16 and UTF-32 apart by the first character.
    """
    if encoding:
        try:
            return content.decode(encoding).removeprefix("\ufeff"), encoding
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"The file cannot be read as {encoding!r} ({error}). Set the option `encoding`.") from None
    if not content.lstrip(b"\xef\xbb\xbf\xff\xfe"):  # the library takes an empty result for a failure
        return "", "utf-8"
    found = UnicodeDammit(content, user_encodings=[json.detect_encoding(content), WESTERN])
    used = found.original_encoding or "utf-8"
    if found.contains_replacement_characters or not used.startswith(("utf", WESTERN)):
        raise ValueError("This is not in a known format. If it is text, set the option `encoding`.")
    return found.unicode_markup or "", used


def _as_utf8(content: bytes, encoding: str | None, name: str) -> bytes:
    text, used = decode_text(content, encoding)
    if not encoding and used == WESTERN:
        warnings.warn(f"{name} was read as cp1252. If letters look wrong, set the option `encoding`.", stacklevel=2)
    return text.encode()


def _read_csv(content: bytes, sep: str | None, header: int | None) -> RawTable:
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
    _check_size(width, MAX_COLUMNS, "columns")
    body = pa.py_buffer(content)[sum(map(len, start[: last_lines[at]])) :]
    columns = []
    for cells in _csv_body(body, sep, width).columns:
        if pc.any(pc.starts_with(cells, " ")).as_py():  # Arrow takes a quote for text if a space comes before it
            cells = pc.replace_substring_regex(cells, r'^ +"(.*)" *$', r"\1")
        columns.append(RawColumn(_trimmed(cells)))
    return RawTable([*names, *[""] * width][:width], columns.__getitem__, range(width), sep)


def _csv_body(body: pa.Buffer, sep: str, width: int) -> pa.Table:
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
    _check_size(table.num_rows * width, MAX_CELLS, "cells")
    return table


def _read_workbook(content: bytes, sheet: str | None, header: int | None) -> RawTable:
    import openpyxl

    n_sampled = SAMPLE_ROWS + (header or 0)
    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
        _check_size(unpacked, MAX_BYTES, "bytes")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no values
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            rows = _sheet_rows(_choose_sheet(book, sheet), n_sampled)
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
    return RawTable(start[at], columns.__getitem__, range(width))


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


def _sheet_rows(sheet: Any, n_sampled: int) -> list[Sequence[Any]]:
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
            _check_size(width * height, MAX_CELLS, "cells")
            rows.append(row[:width])
        elif len(rows) < n_sampled:
            rows.append(())
    return rows


def _cell_text(cell: Any) -> str:
    return "" if cell is None else str(cell)


def _sheet_column(cells: list[Any]) -> RawColumn:
    if all(cell is None or (type(cell) in (int, float) and abs(cell) < EXACT) for cell in cells):
        return RawColumn(pa.chunked_array([cells], pa.float64()))
    distinct: dict[tuple[str, bool], int] = {}
    codes = [distinct.setdefault((_cell_text(cell), type(cell) in (int, float)), len(distinct)) for cell in cells]
    texts, is_number = zip(*distinct, strict=True)
    return RawColumn(_trimmed(pa.chunked_array([texts])), pa.chunked_array([codes]), pa.chunked_array([is_number]))


@contextmanager
def _parquet_errors() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"The Parquet file is damaged or cut short: {str(error)[:200]}") from None


@_parquet_errors()
def _read_parquet(content: bytes) -> RawTable:
    """Check the size that the file states. A column is read when it is asked for."""
    file = pq.ParquetFile(pa.BufferReader(content))
    _check_size(file.metadata.num_rows * file.metadata.num_columns, MAX_CELLS, "cells")
    groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
    unpacked = sum(group.total_byte_size for group in groups)
    _check_size(unpacked, MAX_BYTES, "bytes")
    chunks = [group.column(j) for group in groups for j in range(group.num_columns)]
    delta_encoded = {
        c.path_in_schema for c in chunks if {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"} & {*c.encodings}
    }
    sizes: Counter[str] = Counter()
    for chunk in chunks:
        sizes[chunk.path_in_schema] += chunk.total_uncompressed_size
    fields = [field for field in file.schema_arrow if not field.name.startswith("__index_level_")]
    kinds = [field.type.value_type if pa.types.is_dictionary(field.type) else field.type for field in fields]
    readable = [j for j, kind in enumerate(kinds) if not (pa.types.is_nested(kind) or "binary" in str(kind))]

    @_parquet_errors()
    def read(j: int) -> RawColumn:
        nonlocal unpacked
        name = fields[j].name
        if j not in readable:
            raise ValueError(f"Column {name!r} holds {kinds[j]}. Leave it out with the option `ignore`.")
        if kinds[j] not in _PARQUET_TEXT:
            return RawColumn(_plain_values(file.read([name])[name].cast(kinds[j])))
        if name not in delta_encoded:
            encoded = pq.ParquetFile(pa.BufferReader(content), metadata=file.metadata, read_dictionary=[name])
            return _dictionary_column(encoded.read([name])[name])
        # Arrow can only write delta-encoded text out in full, and the file does not say how much that will be.
        parts, total = [], unpacked - sizes[name]
        for batch in file.iter_batches(1024, columns=[name]):
            parts.append(batch[name].cast(pa.string()).dictionary_encode())
            total += parts[-1].dictionary.nbytes
            _check_size(total, MAX_BYTES, "bytes")
        unpacked = total
        return _dictionary_column(pa.chunked_array(parts, pa.dictionary(pa.int32(), pa.string())))

    cheapest_first = sorted(readable, key=lambda j: (kinds[j] in _PARQUET_TEXT, sizes[fields[j].name]))
    return RawTable([field.name for field in fields], read, cheapest_first)


def _dictionary_column(cells: pa.ChunkedArray) -> RawColumn:
    whole = cells.combine_chunks()
    used = whole.indices.dictionary_encode()  # pandas also stores categories that no row has, which must not count
    texts = pa.chunked_array([whole.dictionary.take(used.dictionary)])
    return RawColumn(_trimmed(texts), pa.chunked_array([used.indices]))


def _plain_values(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert Parquet's decimals and half floats to ordinary numbers, and its dates and times to text."""
    kind = cells.type
    if pa.types.is_decimal(kind):
        fits_integers = kind.scale == 0 and all(abs(end.as_py() or 0) < 2**63 for end in pc.min_max(cells).values())
        return cells.cast(pa.int64()) if fits_integers else cells.cast(pa.string()).cast(pa.float64())
    if pa.types.is_float16(kind):
        return cells.cast(pa.float32())
    return _trimmed(cells) if pa.types.is_temporal(kind) or kind == pa.null() else cells
