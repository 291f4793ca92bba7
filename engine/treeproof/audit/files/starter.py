"""A first threat file, written from a table's columns for the user to edit."""

import json
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

import numpy as np
import pandas as pd

MAX_LISTED = 30
MAX_PLACES = 6

_HEAD = """\
# What an attacker may change. These are placeholders, not findings: delete the lines of the columns
# that nobody can change, and size the others by what a person could really get away with.
version: 1

# Only rows with these true labels attack. Without the line, all rows do.
# labels: {labels}

# The keys of a column, each of which is optional:
#   up, down     how far a number may move: an amount such as 500, or a share of its own value such as 10%
#   min, max     its legal range. Here it is the range that the table has
#   step         it moves in multiples of this
#   to           the values that it may be set to, such as categories
#   if_missing   the range [low, high], or the categories, that a blank may be filled with. Without it a blank stays
#   cost         paid once for changing the column
#   unit_cost    paid for each unit moved. With neither of the two, cost is 1
"""
_LIMITS = """
# The most columns that one row may change, and the most that it may spend. Without the lines, there is no limit.
# max_changes: 2
# budget: 3
"""
_FORMULAS = """
# A column that is worked out from others should follow them, and have no line under changes. For example:
# derived:
#   burden: debt / income

# Conditions that every changed row has to meet. A column's name goes in `backticks` if it has spaces or signs.
# require:
#   - {condition}
"""


def starter_threat(X: pd.DataFrame, y: pd.Series | None) -> str:
    """Changes in which each number moves by a tenth of its spread. Categories are listed, but commented out."""
    labels = "[rejected]" if y is None else _yaml(sorted(y.unique().tolist())[:MAX_LISTED])
    entries = [_entry(name, X[name]) for name in X]
    if not any(is_on for _, is_on in entries):  # a threat needs something to move
        entries = [(line, is_on is not None) for line, is_on in entries]
    lines = ["changes:" if any(is_on for _, is_on in entries) else "changes: {}"]
    lines += [f"  {line}" if is_on else f"  # {line}" for line, is_on in entries]
    numbers = [
        name
        for name in X
        if X[name].dtype.kind in "fiu" and "`" not in str(name) and np.isfinite(X[name].astype(float)).all()
    ]
    condition = f"`{numbers[0]}` >= {_end(X[numbers[0]].min(), ROUND_FLOOR)}" if numbers else "n_late <= n_payments"
    return (
        _HEAD.format(labels=labels) + "\n".join(lines) + "\n" + _LIMITS + _FORMULAS.format(condition=_yaml(condition))
    )


def _entry(name: str, column: pd.Series) -> tuple[str, bool | None]:
    """A column's line, and whether it is switched on, as only a quantity's is. For a mere remark that is None."""
    values, key = column.dropna(), _yaml(name)
    is_number = column.dtype.kind in "fiu"
    if is_number:
        values = values[np.isfinite(values.astype(float))]
    if values.nunique() < 2:
        return f"{key} never varies", None
    if is_number and abs(values.astype(float)).max() >= 2**52:
        return f"{key} has very large numbers", None
    if not is_number and values.nunique() > MAX_LISTED:
        return f"{key} has {values.nunique():,} categories", None
    if is_number and values.nunique() > 2:
        reach, step = _reach_and_step(values)
        least, most = _end(values.min(), ROUND_FLOOR), _end(values.max(), ROUND_CEILING)
        keys, fills = f"up: {reach}, down: {reach}, min: {least}, max: {most}, step: {step}", f"[{least}, {most}]"
    else:
        listed = _yaml(sorted(values.unique().tolist()))
        keys, fills = f"to: {listed}", listed
    blanks = f"  # {column.isna().sum():,} blank; to let them be filled, add if_missing: {fills}" * column.hasnans
    is_quantity = is_number and values.nunique() > 2 and not (column.dtype.kind != "f" and _is_row_number(values))
    return f"{key}: {{{keys}}}{blanks}", is_quantity


def _is_row_number(values: pd.Series) -> bool:
    return len(values) > 20 and bool((values.diff().dropna() == 1).all())


def _reach_and_step(values: pd.Series) -> tuple[str, str]:
    """A tenth of the interquartile range, or else of the standard deviation, to one significant digit, and a step.

    The step divides that into at most 90, but is never finer than the values themselves are written.
    """
    numbers = values.astype(str).astype(float).to_numpy()  # as they print, whatever their dtype
    low, high = np.quantile(numbers, [0.25, 0.75])
    reach = float(f"{((high - low) or numbers.std() or np.ptp(numbers)) / 10:.1g}") or np.ptp(numbers)
    step = 10.0 ** (np.floor(np.log10(reach)) - 1)
    for places in range(-MAX_PLACES, MAX_PLACES + 1):
        if (numbers.round(places) == numbers).all():
            step = max(step, 10.0**-places)
            break
    return _number(float(f"{max(reach, step):.1g}")), _number(float(f"{step:.1g}"))


def _end(value: Any, outward: str) -> str:
    """An end of a column's range. One with a long fraction is rounded outward, so that the range holds every row."""
    if len(str(value).partition(".")[2]) > MAX_PLACES:
        whole_digits = len(str(abs(int(value))))
        value = float(Context(whole_digits + 3, outward).create_decimal(str(value)))
    return _number(value)


def _number(value: Any) -> str:
    return str(value).removesuffix(".0")


def _yaml(value: Any) -> str:
    """A value on one line of YAML: JSON, with escapes for the characters that YAML refuses or takes for line breaks."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
