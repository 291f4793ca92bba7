"""A first threat file, written from a table's columns for the user to edit."""

import json
from typing import Any

import numpy as np
import pandas as pd

MAX_LISTED = 30


def starter_threat(X: pd.DataFrame, y: pd.Series | None) -> str:
    """A box in which each number moves by a tenth of its spread. Categories are listed, but commented out."""
    lines = [
        "# What an attacker may change. These are placeholders, not findings: delete the lines of the columns",
        "# that nobody can change, and size the others by what a person could really get away with.",
        "version: 1",
        "",
        "# Only rows with these true labels attack. Without the line, all rows do.",
        f"# labels: {_yaml(sorted(y.unique().tolist())[:MAX_LISTED]) if y is not None else '[rejected]'}",
        "",
        "# A number moves by [down, up] at most, in its own units. A category moves to any one that is listed.",
    ]
    entries = [_entry(name, X[name]) for name in X]
    if all(entry.startswith("#") for entry in entries):  # a box needs something to move
        entries = [entry.removeprefix("# ") if ": [" in entry.partition("  #")[0] else entry for entry in entries]
    lines += ["box:" if any(not entry.startswith("#") for entry in entries) else "box: {}"]
    lines += [f"  {entry}" for entry in entries]
    if numbers := [name for name in X if X[name].dtype.kind in "fiu" and X[name].nunique() > 1]:
        name, step = numbers[0], _step(X[numbers[0]])
        lines += [
            "",
            "# For changes that have conditions, or costs that share a budget, put rules in place of the box:",
            "# budget: 3",
            "# rules:",
            f"#   - conditions: {{name: {_yaml(name)}, operator: less_than, value: {X[name].max()}}}",
            f"#     actions: {{name: {_yaml(f'perturb_{name}')}, params: {{increment: {step}, cost: 1}}}}",
        ]
    return "\n".join(lines) + "\n"


def _entry(name: str, column: pd.Series) -> str:
    """A column's line of the box. It is commented out unless the column is a quantity, rather than a flag or an ID."""
    values = column.dropna()
    if values.nunique() < 2:
        return f"# {_yaml(name)} never varies"
    if column.dtype.kind in "fiu":
        line = f"{_yaml(name)}: [-{_step(values)}, {_step(values)}]  # from {values.min():g} to {values.max():g}"
        return f"# {line}" if values.nunique() == 2 or (column.dtype.kind != "f" and _is_row_number(values)) else line
    if values.nunique() > MAX_LISTED:
        return f"# {_yaml(name)} has {values.nunique():,} categories"
    return f"# {_yaml(name)}: {_yaml(sorted(values.unique().tolist()))}"


def _is_row_number(values: pd.Series) -> bool:
    return len(values) > 20 and bool((values.diff().dropna() == 1).all())


def _step(values: pd.Series) -> str:
    """A tenth of the interquartile range, or else of the standard deviation, to one significant digit."""
    low, high = values.dropna().astype(float).quantile([0.25, 0.75])
    step = float(f"{((high - low) or values.std()) / 10:.1g}") if np.isfinite(values.std()) else 1.0
    return np.format_float_positional(step if values.dtype.kind == "f" else max(1, round(step)), trim="-")


def _yaml(value: Any) -> str:
    """A value on one line of YAML: JSON, with escapes for the characters that YAML refuses or takes for line breaks."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
