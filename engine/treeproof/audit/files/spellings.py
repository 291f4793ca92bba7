"""How a column may have been spelt in training, for a model that does not list the categories that it has seen.

CatBoost keeps hashes, so a spelling can be tested. A hashing encoder or the user's own code keeps nothing at all.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treeproof._support.spelling import FLAGS, WHITESPACE, fold
from treeproof.importers.predictor import AnyCategory
from treeproof.tables.column import Column, is_numeric
from treeproof.tables.io.reading import TableFile

_PANDAS_MISSING = {"#N/A", "<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"}


class Spellings(NamedTuple):
    """One column under each spelling that is possible. The last has its words as they are written."""

    candidates: list[pd.Series]
    is_ambiguous: bool = True  # otherwise the first that the model accepts is known to be right


def keeps_no_list(column: Column, seen: Any) -> bool:
    """Whether a column may hold text that the model has been trained on, and that it does not list."""
    return column.is_listed or any(isinstance(part, AnyCategory) or hasattr(part, "records") for part in _parts(seen))


def _parts(seen: Any) -> list[Any]:
    """What each member of a committee has seen, or else what the one model has."""
    return [part for member in seen.members for part in _parts(member)] if hasattr(seen, "members") else [seen]


def spellings_of(file: TableFile, name: str, column: Column, seen: Any) -> Spellings:
    """The candidates that remain once each spelling has been tested against what the model has `seen`, if it can be."""
    parts = _parts(seen)
    if column.is_listed or not all(getattr(part, "treats_others_alike", True) for part in parts):
        return Spellings(untested_spellings(file, name, column, any(hasattr(part, "records") for part in parts)))
    listed = set(column.categories or ())

    def is_known(words: Sequence[Any]) -> np.ndarray:
        hashed = [part.records(words) for part in parts if hasattr(part, "records")]
        return np.asarray(np.any([[word in listed for word in words], *hashed], axis=0))

    codes, cells = file.as_written(name)
    is_complete = any(getattr(part, "is_complete", False) for part in parts)
    words = [f"{cell:.0f}" if isinstance(cell, float) and cell % 1 == 0 else str(cell) for cell in cells]
    is_marker = [fold(word) in (*file.missing, "none") for word in words]
    meant, is_found = _recorded_spellings(words, is_marker, is_known) if words else ([], [])
    # A word that the model has no record of behaves the same however it is spelt, unless it stands for a blank.
    blank = [
        not found and fold(word) in ("", *file.stated_missing) for word, found in zip(words, is_found, strict=True)
    ]
    as_words = [None if is_blank else word for word, is_blank in zip(meant, blank, strict=True)]
    as_blanks = [
        None if marker and not found else w for w, marker, found in zip(meant, is_marker, is_found, strict=True)
    ]
    candidates = [as_blanks] * (column.allows_missing and name not in file.categorical) + [as_words]
    if not is_complete:  # the model may know both "a" and "A", and have kept only the one that it splits on
        unmerged = [
            word if isinstance(new, str) and new != word and new in words else new
            for word, new in zip(words, as_words, strict=True)
        ]
        candidates = [unmerged] if name in file.categorical else [*candidates, unmerged]
    return Spellings(_distinct([_categorical(codes, reading) for reading in candidates]), not is_complete)


def _recorded_spellings(
    words: list[str], is_marker: list[bool], is_known: Callable[[Sequence[Any]], np.ndarray]
) -> tuple[list[Any], list[bool]]:
    """Each word in the model's spelling, and whether it has one. The others take the style that fits most words."""
    trimmed = [word.strip(WHITESPACE) for word in words]
    numbers = list(map(_whole_number, trimmed))
    styles: list[list[Any]] = [words, trimmed]
    if all(number is not None or marker for number, marker in zip(numbers, is_marker, strict=True)):
        styles.insert(0, [word if number is None else number for word, number in zip(words, numbers, strict=True)])
        for form in ("{:.1f}", "{:02d}", "{:03d}", "{:04d}", "{:05d}", "{:06d}"):  # a spreadsheet drops such zeros
            styles.append([w if n is None else form.format(int(n)) for w, n in zip(trimmed, numbers, strict=True)])
    for spell in (str.lower, str.upper, str.capitalize, str.title, " {}".format, "{} ".format):
        styles.append(list(map(spell, trimmed)))
    blanks_as_text = ["nan" if marker else word for word, marker in zip(words, is_marker, strict=True)]
    styles.append(blanks_as_text)  # as astype(str) leaves them
    known = is_known([word for style in styles for word in style]).reshape(len(styles), -1)
    best, written, meant = int(known.sum(axis=1).argmax()), styles.index(words), []
    for i, word in enumerate(words):
        others = list({_text(styles[k][i]): styles[k][i] for k in np.flatnonzero(known[:, i])}.values())
        if known[written, i] and _text(styles[best][i]) != word:
            meant.append(word)
        else:
            meant.append(styles[best][i] if known[best, i] or len(others) != 1 else others[0])
    return meant, [bool(column.any()) for column in known.T]


def _whole_number(word: str) -> int | None:
    """The value that a CSV parser gives a flag or a whole number, or None for any other word."""
    if re.fullmatch(r"[-+]?\d{1,18}([.,]0*)?", word):
        return int(re.split("[.,]", word)[0])
    return FLAGS.get(word.lower())


def _text(word: Any) -> str:
    return word if isinstance(word, str) else str(int(word))


def untested_spellings(file: TableFile, name: str, column: Column, needs_integers: bool) -> list[pd.Series]:
    """Where no spelling can be tested: the column as `read_table` tidies it, as pandas reads it, and as written."""
    codes, cells = file.as_written(name)
    is_text = all(isinstance(cell, str) for cell in cells)
    written = [None if cell == "" or fold(cell) in file.stated_missing else cell for cell in cells]
    if is_text and name in file.categorical:
        return [_categorical(codes, written)]
    tidy = file.column(name)
    if not is_text or (column.is_listed and is_numeric(tidy.dtype)):
        may_be_floats = tidy.dtype.kind == "i" and not needs_integers and file.is_written_as_floats(name)
        return [tidy, *[tidy.astype(float)] * may_be_floats]
    by_pandas: list[Any] = [None if cell in _PANDAS_MISSING else cell for cell in written]
    numbers = pd.to_numeric(pd.Series(by_pandas, dtype=object), errors="coerce")
    if numbers.notna().sum() == sum(cell is not None for cell in by_pandas) and not file.records_types:
        by_pandas = [None if pd.isna(n) else int(n) if needs_integers else n for n in numbers.tolist()]
    return _distinct([tidy, _categorical(codes, by_pandas), _categorical(codes, written)], needs_integers)


def _categorical(codes: np.ndarray, meant: list[Any]) -> pd.Series:
    """A column from each row's code and the value that each code stands for, where None is a blank."""
    new_codes, categories = pd.factorize(pd.Series(meant, dtype=object))
    return pd.Series(pd.Categorical.from_codes(np.append(new_codes, -1)[codes], pd.Index(categories.tolist())))


def _distinct(candidates: list[pd.Series], flags_are_numbers: bool = True) -> list[pd.Series]:
    """Drop each candidate that gives every row the same text as an earlier one, since only the text is hashed."""
    found: dict[tuple, pd.Series] = {}
    for cells in candidates:
        codes, words = pd.factorize(cells)
        texts = [str(int(w) if flags_are_numbers and isinstance(w, bool) else w) for w in words.tolist()]
        found.setdefault((codes.tobytes(), *texts), cells)
    return list(found.values())
