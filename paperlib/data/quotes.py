"""Quotes that were left open in CSV. Arrow's reader takes the rows after one for a single cell, without a word."""

import csv
import re

from paperlib.data.likeness import Sample

_REST_OF_LINE = re.compile(rb"[^\r\n]*")
_QUOTED = re.compile(rb'"(?:[^"]++|"")*+"')


def check_quotes(content: bytes, sep: str, sample: Sample) -> None:
    """Refuse a quote that is never closed, or that is closed only by one that belongs to a later row."""
    if b'"' not in content:
        return
    ends = re.escape(sep.encode()) + rb"\r\n"
    # As in Arrow, only a quote at the start of a cell opens anything. One that closes on its own line hides no row.
    harmless = re.compile(rb'(?:[^"]++|(?<=[^%s])"|"(?:[^"\r\n]++|"")*+")*+' % ends)
    cell_end = re.compile(rb"[ \t]*(?:[%s\x1a]|\Z)" % ends)
    done = 0
    while (start := harmless.match(content, done).end()) < len(content):  # type: ignore[union-attr]
        if not (cell := _QUOTED.match(content, start)):
            raise _open_quote(content, start, "")
        line_start = max(done, *(content.rfind(end, done, start) + 1 for end in (b"\n", b"\r")))
        done = cell.end()
        if not cell_end.match(content, done) or _holds_rows(content, line_start, cell, sep, sample):
            raise _open_quote(content, start, f" before line {_line(content, done)}, so it would swallow rows")


def _holds_rows(content: bytes, line_start: int, cell: re.Match[bytes], sep: str, sample: Sample) -> bool:
    """Whether a cell of several lines is really rows, between an open quote and a stray one such as that of 5".

    That is valid CSV, so it takes evidence: without the first quote, most of the lines are like the table's rows.
    """
    width = len(sample.columns)
    if cell[0].count(sep.encode()) < width - 1:
        return False
    before, after = content[line_start : cell.start()], _REST_OF_LINE.match(content, cell.end())[0]  # type: ignore[index]
    lines = [line for line in (before + cell[0][1:] + after).splitlines() if line.strip()]
    own = len(_cells(before + b".", sep)) - 1
    rows = [row for line in lines if len(row := _cells(line, sep)) == width]
    if not (n_regular := sum(column.is_regular for j, column in enumerate(sample.columns) if j != own)):
        return len(rows) == len(lines) > 2  # among free text, only the number of cells is evidence
    votes = [sample.compare([*row[:own], "", *row[own + 1 :]]) for row in rows]
    return sum(not unlike and like >= min(2, n_regular) for like, unlike in votes) > max(1, len(lines) / 2)


def _cells(line: bytes, sep: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()].decode(errors="ignore")], delimiter=sep))


def _line(content: bytes, at: int) -> int:
    return 1 + content.count(b"\n", 0, at) + content.count(b"\r", 0, at) - content.count(b"\r\n", 0, at)


def _open_quote(content: bytes, start: int, until: str) -> ValueError:
    text = content[start : start + 40].splitlines()[0].decode(errors="ignore")
    return ValueError(
        f"Line {_line(content, start)} opens a quote that is not closed{until}: {text!r}. "
        "Close or remove it, and write any quote inside a quoted cell twice."
    )
