"""Which of a table's first rows is its header."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from paperlib.data.likeness import Row, Sample

SAMPLE_ROWS = 200  # the header is looked for among these


def usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(row) for row in rows if "".join(row).strip())
    return max(widths, key=lambda width: (widths[width] * (width > 1), width), default=0)


def header_row(rows: Sequence[Row], header: int | None) -> int:
    """The position of the header. The option `header` counts from 1."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise ValueError("The table is empty.")
    if header is not None:
        if not 1 <= header <= len(rows) or not filled[header - 1]:
            raise ValueError(f"The option `header` names row {header}, which is empty. The first row is 1.")
        return header - 1
    width = usual_width(rows)
    most = max(n for n, row in zip(filled, rows, strict=True) if len(row) <= width + 1)
    # Titles and export details are emptier than the table. pandas and R leave the name of the first column out.
    full = next(
        at
        for at, (n, row) in enumerate(zip(filled, rows, strict=True))
        if n >= most or (n > 1 and (n + (not row[0].strip()) == most or n > max(2, 0.7 * most)))
    )
    # A header with blank names is emptier too. Unlike most titles, it has a cell for every column.
    above = [at for at in range(full) if len(rows[at]) >= width and filled[at] > bool(rows[at][0].strip())]
    return _among(rows, filled, above, full) if above else full


def _among(rows: Sequence[Row], filled: list[int], above: list[int], full: int) -> int:
    """The header is the first full row, unless that looks like data. Then it is one of the emptier rows `above`."""
    sample = Sample(rows[full + 1 :])
    first = sample.compare(_without_years(rows[full]))
    rivals = [at for at in above if (votes := sample.compare(_without_years(rows[at]))).like <= votes.unlike]
    if first.unlike > first.like or not rivals:
        return full
    best = max(rivals, key=lambda at: (filled[at], at))
    # A lone cell may be a centred title, and the first two alone may be a detail such as "Exported, 1 March".
    may_be_detail = filled[best] == 1 or not "".join(rows[best][2:]).strip()
    if may_be_detail and (first.unlike or not first.like):
        return full
    if not may_be_detail and first.like > first.unlike and best == rivals[-1]:
        return best
    raise ValueError(
        f"The header may be row {best + 1}, which has blank names, or row {full + 1}, which starts with "
        f"{[cell[:40] for cell in rows[full][:5]]}. Set the option `header` to {best + 1} or {full + 1}."
    )


def _without_years(row: Row) -> Row:
    """Numbers that count up, as years do, are as likely to be names as data, so they are no evidence."""
    whole = [int(cell) for cell in row if re.fullmatch(r"\s*\d{1,4}\s*", cell)]
    if len(whole) < 2 or whole[-1] < 2 or any(b != a + 1 for a, b in itertools.pairwise(whole)):
        return row
    return ["" if cell.strip().isdecimal() else cell for cell in row]
