"""A user's table, as people and spreadsheets write it, read into numbers, flags and categories."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paperlib.data.cells import read_cells
from paperlib.data.entries import BLANK, Cells, Entries
from paperlib.data.features import did_you_mean
from paperlib.data.grids import EXACT
from paperlib.data.numerals import Numerals

MISSING = ("", "?", "na", "n/a", "nan", "null", "#n/a", "<na>")
FLAGS = {"true": True, "false": False}


def read_table(
    path: str | Path,
    target: str | None = None,
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    sheet: str | None = None,
    missing: Sequence[str] = (),
    categorical: Sequence[str] = (),
    continuous: Sequence[str] = (),
    ignore: Sequence[str] = (),
) -> tuple[pd.DataFrame, pd.Series]:
    """Features and labels from CSV or TSV (compressed too), Excel or Parquet. `target` is the last column by default.

    Text becomes pandas categoricals, and a column of whole numbers becomes integers. $5 is 5, and 33% is 0.33.

    What the file leaves open is a ValueError that names the option to set: `sep`, `decimal`, `encoding`, `header`
    (the row with the names, from 1), `sheet`, `missing` (more words for a missing value), `categorical` (columns to
    keep as text), `continuous` (columns to keep as floats) and `ignore` (columns to leave out).
    """
    file = TableFile(path, sep=sep, decimal=decimal, encoding=encoding, header=header, sheet=sheet, missing=missing)
    label = file.names[-1] if target is None else file.find(target)
    return file.features([label, *file.find_all(ignore)], categorical, continuous), file.labels(label)


def fold(word: Any) -> str:
    """What the spellings of one word share, whatever their case, spacing and form of Unicode."""
    return " ".join(unicodedata.normalize("NFKC", str(word)).casefold().strip(BLANK).split())


class TableFile:
    """A file's cells. Each column is interpreted only when asked for, so that those nobody needs cannot fail."""

    def __init__(
        self,
        path: str | Path,
        *,
        sep: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        header: int | None = None,
        sheet: str | None = None,
        missing: Sequence[str] = (),
    ) -> None:
        if decimal not in (None, ".", ","):
            raise ValueError(f"The option `decimal` is '.' or ',', not {decimal!r}.")
        self.path, self.decimal = Path(path), decimal
        self.missing = [*MISSING, *map(fold, _listed(missing))]
        with self._blame():
            cells = read_cells(self.path, sep=sep, encoding=encoding, header=header, sheet=sheet)
            cells = replace(cells, read=cache(cells.read))
            self._cells, self._places, self._rows = cells, _named_columns(cells), _filled_rows(cells)
        self.separator, self.names = cells.separator, list(self._places)

    @contextmanager
    def _blame(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from None

    def find(self, name: Any, what: str = "column") -> str:
        """The column that `name` means. LightGBM models have underscores for spaces and punctuation."""
        for key in (str, fold, lambda word: re.sub(r"\W", "_", fold(word))):
            if len(found := [other for other in self.names if key(other) == key(name)]) == 1:
                return found[0]
        listed = ", ".join(repr(other[:40]) for other in self.names[:12]) + ", ..." * (len(self.names) > 12)
        hint = f". Its columns are {listed}. If those are not the names, set the option `header` or `sep`."
        raise ValueError(f"{self.path}: The table has no {what} {name!r}{did_you_mean(name, self.names) or hint}")

    def find_all(self, names: Sequence[str]) -> list[str]:
        return [self.find(name) for name in _listed(names)]

    def features(self, without: Sequence[str], categorical: Sequence[str], continuous: Sequence[str]) -> pd.DataFrame:
        kinds = dict.fromkeys(self.find_all(categorical), "text")
        kinds |= dict.fromkeys(self.find_all(continuous), "float")
        if not (names := [name for name in self.names if name not in without]):
            raise ValueError(f"{self.path}: The table has only labels. If it has more, set the option `sep`.")
        return pd.DataFrame({name: self.column(name, kinds.get(name)) for name in names}, copy=False)

    def labels(self, name: str, known: Sequence[Any] | None = None) -> pd.Series:
        y = self.column(name, "labels", known, amounts=False)  # a class called 5% keeps that name
        if y.isna().any():
            raise ValueError(
                f"{self.path}: Column {name!r} has no label in row {y.isna().argmax() + 1} below the header."
            )
        return y.astype(y.cat.categories.dtype) if isinstance(y.dtype, pd.CategoricalDtype) else y

    def column(
        self, name: str, kind: str | None = None, known: Sequence[Any] | None = None, *, amounts: bool = True
    ) -> pd.Series:
        """`kind` is "number", "float", "text", "labels", or None to go by the cells.

        `known` are a model's categories, whose spelling and type the cells then take. Without `amounts`, cells with
        a currency or percent sign are text.
        """
        with self._blame():
            entries = self._entries(name)
            if known is not None and (kind != "labels" or any(isinstance(k, str) for k in known)):
                return self._categories(entries, known).rename(name)
            values = None if kind == "text" else self._values(name, entries, kind, amounts)
            if values is None:
                return self._categories(entries, None, as_written=kind == "text").rename(name)
            return _series(entries.by_row(values), as_floats=kind == "float").rename(name)

    def _entries(self, name: str) -> Entries:
        entries = self._cells.read(self._places[name])
        if self._rows is None:
            return entries
        if entries.codes is None:
            return replace(entries, values=entries.values.filter(self._rows))
        return replace(entries, codes=entries.codes.filter(self._rows))

    def _present(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(self.missing)), None, cells)

    def _values(self, name: str, entries: Entries, kind: str | None, amounts: bool) -> pa.ChunkedArray | None:
        """A number or a flag for each of the entries' values, or None for a column of words."""
        cells = entries.values
        if not pa.types.is_string(cells.type):
            codes = [float(word) for word in self.missing if re.fullmatch(r"-?\d+(\.\d+)?", word)]
            if not codes or pa.types.is_boolean(cells.type):
                return cells
            return pc.if_else(cells.to_pandas().isin(codes).to_numpy(), None, cells)
        cells = self._present(cells)
        lower = pc.utf8_lower(cells)
        if (count := pc.count(cells).as_py()) and _count(pc.is_in(lower, pa.array(FLAGS))) == count:
            return pc.equal(lower, "true")
        numerals = Numerals(cells, entries.is_number, amounts)
        fits = {mark: entries.by_row(numerals.fit(mark)) for mark in self.decimal or ".,"}
        best = max(fits, key=lambda mark: _count(fits[mark]))
        marks = [mark for mark, fit in fits.items() if _count(fit) == pc.count(fit).as_py()]
        or_else = " or the column in `categorical`." if kind is None else "."
        if not marks:
            if kind == "labels" or (kind is None and _count(fits[best]) <= pc.count(fits[best]).as_py() / 2):
                return None
            row = pc.index(fits[best], False).as_py()
            cell = cells[row if entries.codes is None else entries.codes[row].as_py()].as_py()
            raise ValueError(
                f"Column {name!r} should hold numbers, but row {row + 1} below the header has {cell[:80]!r}. "
                f"Mend it, or name it in the option `missing`{or_else}"
            )
        if kind is None and numerals.first_with(r"^0\d+$"):
            return None  # a leading zero marks a code
        if clash := numerals.clash():
            if kind == "labels":
                return None
            cause = "percentages with other numbers" if "%" in "".join(clash) else "currencies"
            raise ValueError(
                f"Column {name!r} mixes {cause}: it has {clash[0]!r} and {clash[1]!r}. Write all of it in one unit"
                + (", or name it in the option `categorical` or `ignore`." if kind is None else ".")
            )
        if len(marks) == 2 and (example := numerals.first_with("[.,]")):
            marks = [self._mark(name, example, is_money=numerals.is_money)]
        return numerals.numbers(marks[0], exact=kind != "float")

    def _mark(self, name: str, example: str, is_money: bool) -> str:
        """The decimal mark of a column such as 1,234 or 1.234, which can be read both ways."""
        if len(self._proven_marks) == 1:
            return self._proven_marks[0]
        # Money seldom has three decimals, so there a point is not taken for granted.
        if "." in example and self.separator != ";" and "," not in self._proven_marks and not is_money:
            return "."
        raise ValueError(
            f"In column {name!r}, {example!r} may have a decimal mark or a mark between thousands. "
            "Set the option `decimal` to '.' or ','."
        )

    @cached_property
    def _proven_marks(self) -> list[str]:
        """The marks that some column needs."""
        proven = set()
        for place in self._cells.cheapest_first:
            with suppress(ValueError):  # a column that nobody needs must not fail
                entries = self._cells.read(place)
                if pa.types.is_string(entries.values.type):
                    is_number = None if entries.is_number is None else entries.is_number[:10_000]
                    proven.add(Numerals(self._present(entries.values[:10_000]), is_number).proven_mark())
        return sorted(filter(None, proven))

    def _categories(self, entries: Entries, known: Sequence[Any] | None, as_written: bool = False) -> pd.Series:
        codes, found = pd.factorize(entries.values.to_pandas(integer_object_nulls=True))
        if entries.codes is not None:
            codes = entries.by_row(pa.chunked_array([codes])).fill_null(-1).to_numpy()
        words = found.tolist()
        if known is not None:
            meant = _as_known(words, known, self.missing)
        else:
            words = [f"{w:.0f}" if isinstance(w, float) and w % 1 == 0 else str(w) for w in words]
            words = [unicodedata.normalize("NFC", word) for word in words]
            keys = words if as_written else [fold(word) for word in words]
            uses = np.bincount(codes[codes >= 0], minlength=len(words))
            order = sorted(range(len(words)), key=lambda i: (uses[i], words[i] == keys[i], -i))
            commonest = {keys[i]: words[i] for i in order}
            meant = [None if fold(key) in self.missing else commonest[key] for key in keys]
        present = [word for word in meant if word is not None]
        categories = pd.Index(list(dict.fromkeys(sorted(present) if known is None else [*known, *present])))
        place = {category: code for code, category in enumerate(categories.tolist())}
        lookup = np.array([*(place.get(word, -1) for word in meant), -1])
        return pd.Series(pd.Categorical.from_codes(lookup[codes], categories))


def spelt_as(word: Any, known: Iterable[Any]) -> Any:
    """The one of `known` that `word` means, or else `word`."""
    return _as_known([word], list(known), ())[0]


def _as_known(words: list[Any], known: Sequence[Any], missing: Sequence[str]) -> list[Any]:
    def key(word: Any) -> Any:
        text = fold(word)
        try:
            if re.fullmatch(r"-?\d+", text):  # as floats, long ids would equal their neighbours
                return int(text)
            return float(FLAGS.get(text, text.replace(",", "."))) if text != "nan" else text
        except ValueError:
            return text

    exact, keys = {str(k).strip(BLANK): k for k in known}, Counter(map(key, known))
    loose = {key(k): k for k in known if keys[key(k)] == 1}
    # pandas reads None as missing, so that is what a model was given for it.
    gaps = [*missing, "none"] if missing else []
    return [exact.get(str(w), loose.get(key(w), None if fold(w) in gaps else w)) for w in words]


def _named_columns(cells: Cells) -> dict[str, int]:
    """The position of each column by its tidied name. An empty column without a name is left out."""
    names = [unicodedata.normalize("NFC", name).strip(BLANK) for name in cells.names]
    kept = [j for j, name in enumerate(names) if name or _count(cells.read(j).filled())]
    names = [names[j] or f"Unnamed: {j}" for j in kept]
    if sum(bool(re.match(r"^-?\d+([.,]\d+)?$", name)) for name in names) > len(names) / 2 and (
        len(set(names)) < len(names) or not all(name.isdigit() for name in names if name[-1].isdigit())
    ):
        raise ValueError(f"The table has no header: it starts with {names[:5]}. Add a row of column names.")
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"The table has more than one column named {name!r}.")
    return dict(zip(names, kept, strict=True))


def _filled_rows(cells: Cells) -> pa.ChunkedArray | None:
    """Which rows are not empty, or None if none is. One full column settles that, and the others stay unread."""
    used = None
    for place in cells.cheapest_first:
        filled = cells.read(place).filled()
        used = filled if used is None else pc.or_(used, filled)
        if pc.all(used).as_py():
            return None
    if used is None or not _count(used):
        raise ValueError("The table is empty: it has a header and no rows.")
    return used


def _listed(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _count(flags: pa.ChunkedArray) -> int:
    return pc.sum(flags).as_py() or 0


def _series(cells: pa.ChunkedArray, as_floats: bool) -> pd.Series:
    if pa.types.is_boolean(cells.type):
        return cells.to_pandas().astype("boolean" if cells.null_count else bool)
    if not pa.types.is_integer(cells.type):
        return cells.to_pandas() if as_floats else _whole(cells.to_pandas())
    if as_floats or cells.null_count == len(cells):
        return cells.to_pandas().astype(float)
    if not cells.null_count:
        return cells.to_pandas()
    # Left to itself, Arrow turns integers with gaps into floats, which rounds the large ones.
    fits_int64 = pc.max(cells).as_py() < 2**63
    kind, dtype = (pa.int64(), pd.Int64Dtype()) if fits_int64 else (pa.uint64(), pd.UInt64Dtype())
    return cells.cast(kind).to_pandas(types_mapper={kind: dtype}.get)


def _whole(values: pd.Series) -> pd.Series:
    """Integers if every value is one, since 12 and 12.0 are one number to a spreadsheet."""
    if values.dtype.kind != "f" or not len(present := values.dropna().to_numpy()):
        return values
    if values.dtype == np.float32 or not ((present == present.round()) & (abs(present) < EXACT)).all():
        return values
    return values.astype("int64" if len(present) == len(values) else "Int64")
