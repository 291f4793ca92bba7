"""Inferring what a table's file does not state: its encoding, its separator, its header, and any open quote."""

import csv
import itertools
import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

SAMPLE_ROWS = 200  # the header is looked for among these
FALLBACK_ENCODING = "cp1252"  # a few accented words cannot tell code pages apart, so no other is ever assumed
Row = Sequence[str]
_NUMBER = re.compile(r"[-+−]?[.,]?\d([\d.,]|[eE][-+]?\d)*")
_REST_OF_LINE = re.compile(rb"[^\r\n]*")
_QUOTED = re.compile(rb'"(?:[^"]++|"")*+"')


def decode_text(content: bytes, encoding: str | None = None) -> tuple[str, str]:
    """The text without a byte-order mark, and its encoding: Unicode if that is valid, or else `FALLBACK_ENCODING`.

    Statistical detectors are not used: they take UTF-8 with many symbols for a code page, or a table that starts
    with "ID3" for music. `json.detect_encoding` tells UTF-8, UTF-16 and UTF-32 apart by the first character.
    """
    from bs4 import UnicodeDammit

    if encoding:
        try:
            return content.decode(encoding).removeprefix("\ufeff"), encoding
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"The file cannot be read as {encoding!r} ({error}). Set the option `encoding`.") from None
    if not content.lstrip(b"\xef\xbb\xbf\xff\xfe"):  # the library takes an empty result for a failure
        return "", "utf-8"
    found = UnicodeDammit(content, user_encodings=[json.detect_encoding(content), FALLBACK_ENCODING])
    used = found.original_encoding or "utf-8"
    if found.contains_replacement_characters or not used.startswith(("utf", FALLBACK_ENCODING)):
        raise ValueError("This is not in a known format. If it is text, set the option `encoding`.")
    return found.unicode_markup or "", used


def split_rows(lines: list[str], sep: str) -> tuple[list[list[str]], list[int]]:
    """The rows of some lines of CSV, and the line that each row ends on."""
    reader, rows, last_lines = csv.reader(lines, delimiter=sep, skipinitialspace=True), [], []
    # Python gives up at a very long cell, such as an open quote makes. The rows before it will do as a sample.
    with suppress(csv.Error):
        for row in reader:
            rows.append(row)
            last_lines.append(reader.line_num)
    return rows, last_lines


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells among the rows that are not blank. It is 1 only if no row has more."""
    widths = Counter(len(row) for row in rows if "".join(row).strip())
    return max(widths, key=lambda width: (widths[width] * (width > 1), width), default=0)


def guess_separator(lines: list[str]) -> str:
    """The separator that gives the most rows of one width. A decimal comma does worse, since the header has none."""

    def regularity(sep: str) -> tuple[int, int]:
        width = usual_width(rows := split_rows(lines, sep)[0])
        return sum(len(row) == width > 1 for row in rows), width

    return max(",;\t|", key=regularity)


class _Pattern:
    """What the cells of one column look like, so that we can tell whether another row is data too."""

    def __init__(self, cells: Sequence[str]) -> None:
        filled = [cell for cell in cells if cell.strip()]
        # A label or a flag has very few values, and there even another number is out of place.
        self.by_value = 20 * len(set(filled)) <= len(filled)
        self.shapes = set(map(self.shape, filled))
        # A new shape is evidence only among numbers, or among a few words that keep coming back.
        self.is_regular = self.shapes == {"0"} or 0 < 4 * len(self.shapes) <= len(filled)

    def shape(self, cell: str) -> str:
        """The cell with each number replaced by 0, so that all dates, or all codes of one kind, look the same."""
        text = cell.strip().casefold()
        return text if self.by_value else _NUMBER.sub("0", text)


def _patterns(rows: Sequence[Row]) -> list[_Pattern]:
    return [_Pattern(cells) for cells in itertools.zip_longest(*rows, fillvalue="")]


def _matches(row: Row, patterns: list[_Pattern]) -> tuple[int, int]:
    """How many cells of the row look like those of their column, and how many clearly do not."""
    pairs = zip(row, patterns, strict=False)
    votes = [(pattern.shape(cell) in pattern.shapes, pattern.is_regular) for cell, pattern in pairs if cell.strip()]
    return sum(known for known, _ in votes), sum(regular and not known for known, regular in votes)


def header_row(rows: Sequence[Row], header: int | None) -> int:
    """The position of the header among a table's first rows. The option `header` counts from 1."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise ValueError("The table is empty.")
    if header is not None:
        if not 1 <= header <= len(rows) or not filled[header - 1]:
            raise ValueError(f"The option `header` names row {header}, which is empty. The first row is 1.")
        return header - 1
    width = usual_width(rows)
    most = max(n for n, row in zip(filled, rows, strict=True) if len(row) <= width + 1)
    # The header is usually the first row that is about full, since titles and export notes are emptier than the
    # table. pandas and R leave the name of the first column out.
    full = next(
        at
        for at, (n, row) in enumerate(zip(filled, rows, strict=True))
        if n >= most or (n > 1 and (n + (not row[0].strip()) == most or n > max(2, 0.7 * most)))
    )
    # But a header with blank names is emptier too. Unlike most titles, it has a cell for every column.
    above = [at for at in range(full) if len(rows[at]) >= width and filled[at] > bool(rows[at][0].strip())]
    patterns = _patterns(rows[full + 1 :]) if above else []
    votes = {at: _matches(_without_years(rows[at]), patterns) for at in (*above, full)}
    candidates, (like, unlike) = [at for at in above if votes[at][0] <= votes[at][1]], votes[full]
    if unlike > like or not candidates:  # the full row does not look like data, or all the rows above it do
        return full
    best = max(candidates, key=lambda at: (filled[at], at))
    # A lone cell may be a centred title, and the first two alone may be a note such as "Exported, 1 March".
    may_be_note = filled[best] == 1 or not "".join(rows[best][2:]).strip()
    if may_be_note and (unlike or not like):
        return full
    if not may_be_note and like > unlike and best == candidates[-1]:
        return best
    raise ValueError(
        f"The header may be row {best + 1}, which has blank names, or row {full + 1}, which starts with "
        f"{[cell[:40] for cell in rows[full][:5]]}. Set the option `header` to {best + 1} or {full + 1}."
    )


def _without_years(row: Row) -> Row:
    """Blank the numbers that count up, as years do. They are as likely to be names as data, so they are no evidence."""
    whole = [int(cell) for cell in row if re.fullmatch(r"\s*\d{1,4}\s*", cell)]
    if len(whole) < 2 or whole[-1] < 2 or any(b != a + 1 for a, b in itertools.pairwise(whole)):
        return row
    return ["" if cell.strip().isdecimal() else cell for cell in row]


def check_quotes(content: bytes, sep: str, first_rows: Sequence[Row]) -> None:
    """Refuse a quote that is never closed, or that is closed only by one that belongs to a later row.

    Arrow's reader would take the rows after such a quote for a single cell, without an error.
    """
    if b'"' not in content:
        return
    width = usual_width(first_rows)
    patterns = _patterns([row for row in first_rows if len(row) == width][1:] or [[""] * width])
    ends = re.escape(sep.encode()) + rb"\r\n"
    # As in Arrow, only a quote at the start of a cell opens anything. One that closes on its own line hides no row.
    harmless = re.compile(rb'(?:[^"]++|(?<=[^%s])"|"(?:[^"\r\n]++|"")*+")*+' % ends)
    cell_end = re.compile(rb"[ \t]*(?:[%s\x1a]|\Z)" % ends)
    done = 0
    while (start := harmless.match(content, done).end()) < len(content):  # type: ignore[union-attr]
        if cell := _QUOTED.match(content, start):
            line_start = max(done, *(content.rfind(end, done, start) + 1 for end in (b"\n", b"\r")))
            done = cell.end()
            if cell_end.match(content, done) and not _swallows_rows(content, line_start, cell, sep, patterns):
                continue
        until = f" before line {_line_number(content, done)}, so it would swallow rows" if cell else ""
        text = content[start : start + 40].splitlines()[0].decode(errors="ignore")
        raise ValueError(
            f"Line {_line_number(content, start)} opens a quote that is not closed{until}: {text!r}. "
            "Close or remove it, and write any quote inside a quoted cell twice."
        )


def _swallows_rows(content: bytes, line_start: int, cell: re.Match[bytes], sep: str, patterns: list[_Pattern]) -> bool:
    """Whether a cell of several lines is really rows, between an open quote and a stray one such as that of 5".

    That is valid CSV, so it takes evidence: without the first quote, most of the lines look like the table's rows.
    """

    def split(line: bytes) -> list[str]:
        return next(csv.reader([line[: csv.field_size_limit()].decode(errors="ignore")], delimiter=sep))

    if cell[0].count(sep.encode()) < len(patterns) - 1:
        return False
    before, after = content[line_start : cell.start()], _REST_OF_LINE.match(content, cell.end())[0]  # type: ignore[index]
    lines = [line for line in (before + cell[0][1:] + after).splitlines() if line.strip()]
    quoted = len(split(before + b".")) - 1  # the column of the cell itself
    rows = [row for row in map(split, lines) if len(row) == len(patterns)]
    if not (n_regular := sum(pattern.is_regular for j, pattern in enumerate(patterns) if j != quoted)):
        return len(rows) == len(lines) > 2  # among free text, only the number of cells is evidence
    votes = [_matches([*row[:quoted], "", *row[quoted + 1 :]], patterns) for row in rows]
    return sum(not unlike and like >= min(2, n_regular) for like, unlike in votes) > max(1, len(lines) / 2)


def _line_number(content: bytes, at: int) -> int:
    return 1 + content.count(b"\n", 0, at) + content.count(b"\r", 0, at) - content.count(b"\r\n", 0, at)
