"""Checks of arguments. A threat file's values go through the same ones, and so fail in the same words."""

import math
import reprlib
import sys
import warnings
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError

from treeproof._support.spelling import did_you_mean
from treeproof.errors import ThreatWarning

_SHORT = reprlib.Repr()
_SHORT.maxlevel, _SHORT.maxstring = 2, 80
show = _SHORT.repr  # a message quotes only the start of a wrong value, however large that is


def warn(warning: str | Warning) -> None:
    """Give a warning, by default a `ThreatWarning`, at the line where the user called the library."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("treeproof."):
        frame, level = frame.f_back, level + 1
    warnings.warn(ThreatWarning(warning) if isinstance(warning, str) else warning, stacklevel=level)


@contextmanager
def without_threat_warnings() -> Iterator[None]:
    """For work on a part of a table or of a threat. The warnings about the whole are given once, and others mislead."""
    with warnings.catch_warnings(action="ignore", category=ThreatWarning):
        yield


class Schema(BaseModel, extra="forbid", defer_build=True):
    """One mapping with fixed keys. An error names it by its `title`, and quotes the `description` of a wrong field."""

    @classmethod
    def read(cls, entry: Any) -> Self:
        """Validate `entry`, or raise a ValueError with one sentence on its first fault."""
        try:
            return cls.model_validate(entry)
        except ValidationError as error:
            # A misspelt key also leaves one missing, and the spelling is the better clue.
            fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        title, keys = cls.model_config["title"], ", ".join(fields)
        if not fault["loc"]:
            raise ValueError(f"{title} should be a mapping with the keys {keys}, not {show(entry)}.")
        if (key := str(fault["loc"][0])) not in fields:
            hint = did_you_mean(key, fields) or f"; the keys are {keys}."
            raise ValueError(f"{title} has the unknown key {show(key)}{hint}")
        if fault["type"] == "missing":
            raise ValueError(f"{title} lacks the key {key!r}.")
        raise ValueError(f"{fields[key].description}, not {show(entry[key])}.")


def require(is_valid: Any, expected: str, value: Any) -> None:
    """Refuse `value` unless it is valid, with a sentence that starts with what was `expected`."""
    if not is_valid:
        raise ValueError(f"{expected}, not {show(value)}.")


def require_count(value: Any, name: str, least: int) -> None:
    require(isinstance(value, Integral) and int(value) >= least, f"{name} is a whole number of at least {least}", value)


@contextmanager
def error_prefix(prefix: str) -> Iterator[None]:
    """Start the message of any ValueError with where it arose."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{prefix} {error}".lstrip()) from None


def is_finite(value: Any) -> bool:
    """Whether it is a number that a float can hold. A boolean is not a number here."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return False
    try:
        return math.isfinite(value)
    except OverflowError:
        return False


def is_number(value: Any) -> bool:
    """Whether it is a finite number or an infinity."""
    return is_finite(value) or (isinstance(value, float | np.floating) and math.isinf(value))


def is_non_negative(value: Any) -> bool:
    return is_number(value) and value >= 0


def is_plain(value: Any) -> bool:
    """Whether it is text, a boolean or a finite number, as a category or a column's name in a file is."""
    return isinstance(value, str | bool | np.bool_) or is_finite(value)


def is_single(value: Any) -> bool:
    """Whether it is one value of any type, and not a missing one."""
    return isinstance(value, Hashable) and not pd.api.types.is_list_like(value) and not pd.isna(value)


def as_tuple(entry: Any) -> tuple[Any, ...] | None:
    """A copy of a list that the caller cannot change afterwards, or None for a single value or a mapping."""
    return tuple(entry) if pd.api.types.is_list_like(entry) and not isinstance(entry, Mapping) else None


def as_labels(labels: Any) -> tuple[Any, ...] | None:
    """One label may stand for a list of one. An empty list is refused, since it would prove every row robust."""
    if labels is None:
        return None
    listed = as_tuple(labels) if pd.api.types.is_list_like(labels) else (labels,)
    require(listed and all(map(is_single, listed)), "A threat's labels are one label or a list of one or more", labels)
    return listed
