"""A user's table, as people and spreadsheets write it, read into numbers, flags and categories."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from treeproof._support.spelling import FLAGS, WHITESPACE, as_known, did_you_mean, fold
from treeproof._support.validation import error_prefix
from treeproof.tables.grids import EXACT
from treeproof.tables.io.formats import read_raw
from treeproof.tables.io.numbers import NumberParser
from treeproof.tables.io.raw import RawColumn, RawTable

MISSING = ("", "?", "na", "n/a", "nan", "null", "#n/a", "<na>")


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
    r"""Read features and labels from your own file. What it leaves open is a ValueError that names the option to set.

    Parameters
    ----------
    path : str or Path
        CSV or TSV, which may be compressed, an Excel workbook (.xlsx), or Parquet.
    target : str, optional
        The column of labels. By default it is the last.
    sep, decimal, encoding : str, optional
        The character between cells, the decimal mark ("." or ",") and the text's encoding. Each is inferred by default.
    header : int, optional
        The row that has the column names, counted from 1. By default titles above the table are skipped.
    sheet : str, optional
        The sheet of a workbook that has several tables.
    missing : sequence of str
        More ways to write a missing value, besides an empty cell, "?", "NA", "null" and the like.
    categorical, continuous, ignore : sequence of str
        Columns to keep as text, columns to keep as floats, and columns to leave out.

    Returns
    -------
    X : DataFrame
        Text becomes categoricals, and a column of whole numbers becomes integers. $5 is 5, and 33% is 0.33.
    y : Series
        The labels.

    Examples
    --------
    >>> import pathlib, tempfile, treeproof
    >>> path = pathlib.Path(tempfile.mkdtemp(), "loans.csv")
    >>> _ = path.write_text("income;default\n1.250,5;no\n?;yes\n")
    >>> X, y = treeproof.read_table(path)
    >>> X["income"].tolist(), y.tolist()
    ([1250.5, nan], ['no', 'yes'])
    """
    options = {"sep": sep, "decimal": decimal, "encoding": encoding, "header": header, "sheet": sheet}
    file = TableFile(path, **options, missing=missing, categorical=categorical, continuous=continuous, ignore=ignore)
    label = file.target(target)
    if not (names := file.feature_names(label)):
        raise ValueError(f"{file.path}: The table has only labels. If it has more, set the option `sep`.")
    return pd.DataFrame({name: file.column(name) for name in names}, copy=False), file.labels(label)


OPTIONS = tuple(read_table.__kwdefaults__ or ())


class TableFile:
    """A file, opened with `read_table`'s options. Columns are parsed on request, so unused ones cannot fail."""

    def __init__(self, path: str | Path, **options: Any) -> None:
        if unknown := [key for key in options if key not in OPTIONS]:
            raise ValueError(f"There is no reading option {unknown[0]!r}{did_you_mean(unknown[0], OPTIONS)}")
        self.path, self.decimal = Path(path), options.get("decimal")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"The option `decimal` is '.' or ',', not {self.decimal!r}.")
        self.stated_missing = list(map(fold, _listed(options.get("missing", ()))))
        self.missing = [*MISSING, *self.stated_missing]
        with error_prefix(f"{self.path}:"):
            self._raw = raw = read_raw(self.path, *map(options.get, ("sep", "encoding", "header", "sheet")))
            self._positions, self._filled_rows = _column_positions(raw), _filled_rows(raw)
        self.names, self.is_encoding_guessed = list(self._positions), raw.is_encoding_guessed
        self.records_types = raw.header_row is None  # only Parquet has no header row, and records each column's type
        # An index that pandas has stored is no column of the table, but can be asked for by name.
        self._non_index_names = [
            name for name, j in self._positions.items() if raw.names[j] not in raw.index_names
        ] or self.names
        self.categorical, self.continuous, self.ignore = (
            self.find_all(options.get(key, ())) for key in ("categorical", "continuous", "ignore")
        )

    def find(self, name: Any, what: str = "column") -> str:
        """The file's spelling of a column's name. LightGBM's names have underscores for spaces and punctuation."""
        for key in (str, fold, lambda word: re.sub(r"\W", "_", fold(word))):
            if len(found := [other for other in self.names if key(other) == key(name)]) == 1:
                return found[0]
        listed = ", ".join(repr(other[:40]) for other in self.names[:12]) + ", ..." * (len(self.names) > 12)
        hint = f". Its columns are {listed}. If those are not the names, set the option `header` or `sep`."
        raise ValueError(f"{self.path}: The table has no {what} {name!r}{did_you_mean(name, self.names) or hint}")

    def find_all(self, names: Sequence[str]) -> list[str]:
        return [self.find(name) for name in _listed(names)]

    def target(self, name: str | None) -> str:
        return self._non_index_names[-1] if name is None else self.find(name)

    def feature_names(self, target: str | None) -> list[str]:
        return [name for name in self._non_index_names if name != target and name not in self.ignore]

    def labels(self, name: str, known: Sequence[Any] | None = None) -> pd.Series:
        y = self.column(name, "labels", known, allow_units=False)  # a class called 5% keeps that name
        if y.isna().any():
            row = y.isna().argmax() + 1
            raise ValueError(f"{self.path}: Column {name!r} has no label in row {row} below the header.")
        return y.astype(y.cat.categories.dtype) if isinstance(y.dtype, pd.CategoricalDtype) else y

    def column(
        self, name: str, kind: str | None = None, known: Sequence[Any] | None = None, *, allow_units: bool = True
    ) -> pd.Series:
        """Parse a column as "number", "float", "text" or "labels". Without a `kind`, the options and its cells decide.

        `known` are a model's categories, whose spelling and type the cells then take. Without `allow_units`, cells
        with a currency or percent sign are text.
        """
        if name in self.continuous and kind in (None, "number"):
            kind = "float"
        elif name in self.categorical and kind is None:
            kind = "text"
        with error_prefix(f"{self.path}:"):
            raw = self._cells(name)
            if known is not None and (kind != "labels" or any(isinstance(k, str) for k in known)):
                return self._categories(raw, known).rename(name)
            values = None if kind == "text" else self._numbers(name, raw, kind, allow_units)
            if values is None:
                return self._categories(raw, None, as_written=kind == "text").rename(name)
            return _series(raw.by_row(values), as_floats=kind == "float").rename(name)

    def as_written(self, name: str) -> tuple[np.ndarray, list[Any]]:
        """Each row's code, or -1 if it has no cell, and the distinct cells for the codes, with their spaces kept."""
        with error_prefix(f"{self.path}:"):
            return _distinct(self._cells(name), as_written=True)

    def is_written_as_floats(self, name: str) -> bool:
        """Whether the file has 12.0 where it could have had 12, though no blank in the column forced it to."""
        cells = self._cells(name).values
        if pa.types.is_string(cells.type):
            return bool(self._raw.separator and pc.all(pc.match_substring_regex(cells, r"\d[.,]0$")).as_py())
        return self.records_types and pa.types.is_floating(cells.type) and not cells.to_pandas().isna().any()

    def has_percentages(self, name: str) -> bool:
        cells = self._cells(name).values
        return pa.types.is_string(cells.type) and bool(pc.any(pc.match_substring(cells, "%")).as_py())

    def _cells(self, name: str) -> RawColumn:
        """A column without the empty rows."""
        raw = self._raw.read(self._positions[name])
        if raw.fault:
            raise ValueError(f"Column {name!r} {raw.fault}")
        if (rows := self._filled_rows) is None:
            return raw
        if raw.codes is not None:
            return raw._replace(codes=raw.codes.filter(rows))
        return raw._replace(values=raw.values.filter(rows), written=raw.written and raw.written.filter(rows))

    def _without_missing(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(self.missing)), None, cells)

    def _numbers(self, name: str, raw: RawColumn, kind: str | None, allow_units: bool) -> pa.ChunkedArray | None:
        """A number or a flag for each of `raw.values`, or None if the column is categorical."""
        cells = raw.values
        if not pa.types.is_string(cells.type):
            markers = [float(word) for word in self.missing if re.fullmatch(r"-?\d+(\.\d+)?", word)]
            if not markers or pa.types.is_boolean(cells.type):
                return cells
            return pc.if_else(cells.to_pandas().isin(markers).to_numpy(), None, cells)
        cells = self._without_missing(cells)
        lower = pc.utf8_lower(cells)
        if (count := pc.count(cells).as_py()) and _count(pc.is_in(lower, pa.array(FLAGS))) == count:
            return pc.equal(lower, "true")
        parser = NumberParser(cells, raw.is_number, allow_units)
        fits = {mark: raw.by_row(parser.is_number(mark)) for mark in self.decimal or ".,"}
        marks = [mark for mark, fit in fits.items() if _count(fit) == pc.count(fit).as_py()]
        if not marks:
            best = max(fits.values(), key=_count)
            if kind == "labels" or (kind is None and _count(best) <= pc.count(best).as_py() / 2):
                return None
            row = pc.index(best, False).as_py()
            cell = cells[row if raw.codes is None else raw.codes[row].as_py()].as_py()
            advice = f"Mend it, or name it in the option `missing`{' or the column in `categorical`' * (kind is None)}."
            if row == 0 and (header := self._raw.header_row):
                advice += f" If that row is a second row of names, set the option `header` to {header + 1}."
            raise ValueError(
                f"Column {name!r} should hold numbers, but row {row + 1} below the header has {cell[:80]!r}. {advice}"
            )
        if kind is None and parser.first_match(r"^0\d+$"):
            return None  # a leading zero marks a code, such as a postcode
        if mixed := parser.mixed_units():
            if kind == "labels":
                return None
            cause = "percentages with other numbers" if "%" in "".join(mixed) else "currencies"
            raise ValueError(
                f"Column {name!r} mixes {cause}: it has {mixed[0]!r} and {mixed[1]!r}. Write all of it in one unit"
                f"{', or name it in the option `categorical` or `ignore`' * (kind is None)}."
            )
        if len(marks) == 2 and (example := parser.first_match("[.,]")):
            marks = [self._decimal_mark(name, example, is_money=bool(parser.first_match(r"\p{Sc}")))]
        return parser.parse(marks[0], exact=kind != "float")

    def _decimal_mark(self, name: str, example: str, is_money: bool) -> str:
        """The decimal mark of a column whose cells, such as 1,234, can be read both ways. Other columns decide it."""
        if len(self._required_marks) == 1:
            return self._required_marks[0]
        # Money seldom has three decimals, so there a point is not taken for granted.
        if "." in example and self._raw.separator != ";" and "," not in self._required_marks and not is_money:
            return "."
        raise ValueError(
            f"In column {name!r}, {example!r} may have a decimal mark or a mark between thousands. "
            "Set the option `decimal` to '.' or ','."
        )

    @cached_property
    def _required_marks(self) -> list[str]:
        """The decimal marks that some column of the file cannot be read without."""
        marks = set()
        for position in self._raw.cheapest_first:
            with suppress(ValueError):  # a column that nobody needs must not fail
                values, _, is_number, *_ = self._raw.read(position)
                if pa.types.is_string(values.type):
                    is_number = None if is_number is None else is_number[:10_000]
                    marks.add(NumberParser(self._without_missing(values[:10_000]), is_number).required_mark())
        return sorted(filter(None, marks))

    def _categories(self, raw: RawColumn, known: Sequence[Any] | None, as_written: bool = False) -> pd.Series:
        """The column as a categorical. Spellings of one word become the `known` one, or else the commonest."""
        codes, words = _distinct(raw, as_written=known is not None)
        if known is not None:
            # pandas reads the word None as missing, so that is what the model was given for it.
            meant = as_known(words, known, [*self.missing, "none"])
            has_padding = any(isinstance(word, str) and word != word.strip() for word in known)
            if not has_padding:  # then a word that is new to the model would have none either
                meant = [word.strip(WHITESPACE) if isinstance(word, str) else word for word in meant]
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
        code_of = {category: code for code, category in enumerate(categories.tolist())}
        lookup = np.array([*(code_of.get(word, -1) for word in meant), -1])
        return pd.Series(pd.Categorical.from_codes(lookup[codes], categories))


def _distinct(raw: RawColumn, as_written: bool) -> tuple[np.ndarray, list[Any]]:
    cells = raw.written if as_written and raw.written is not None else raw.values
    codes, found = pd.factorize(cells.to_pandas(integer_object_nulls=True))
    if raw.codes is not None:
        codes = raw.by_row(pa.chunked_array([codes])).fill_null(-1).to_numpy()
    return codes, found.tolist()


def _column_positions(raw: RawTable) -> dict[str, int]:
    """The position of each column by its tidied name. An empty column without a name is left out."""
    names = [unicodedata.normalize("NFC", name).strip(WHITESPACE) for name in raw.names]
    kept = [j for j, name in enumerate(names) if name or _count(raw.read(j).is_filled())]
    names = [names[j] or f"Unnamed: {j}" for j in kept]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    mostly_numbers = sum(bool(re.match(r"^-?\d+([.,]\d+)?$", name)) for name in names) > len(names) / 2
    if mostly_numbers and (repeated or not all(name.isdigit() for name in names if name[-1].isdigit())):
        raise ValueError(f"The table has no header: it starts with {names[:5]}. Add a row of column names.")
    if repeated:
        raise ValueError(f"The table has more than one column named {repeated[0]!r}.")
    return dict(zip(names, kept, strict=True))


def _filled_rows(raw: RawTable) -> pa.ChunkedArray | None:
    """Which rows are not empty, or None if all are filled. One full column settles that, and the rest stay unread."""
    used = None
    for position in raw.cheapest_first:
        filled = raw.read(position).is_filled()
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


def _series(values: pa.ChunkedArray, as_floats: bool) -> pd.Series:
    """Numbers or flags in pandas. Whole float64s become integers, since 12 and 12.0 are the same to a spreadsheet."""
    series, is_integer = values.to_pandas(), pa.types.is_integer(values.type)
    if pa.types.is_boolean(values.type):
        return series.astype("boolean" if values.null_count else bool)
    if as_floats:
        return series.astype(float) if is_integer else series
    if series.dtype != np.float64 or (present := series.dropna()).empty:
        return series
    if is_integer:  # with missing values, for which Arrow has made floats and rounded the large ones
        fits_int64 = pc.max(values).as_py() < 2**63
        kind, dtype = (pa.int64(), pd.Int64Dtype()) if fits_int64 else (pa.uint64(), pd.UInt64Dtype())
        return values.cast(kind).to_pandas(types_mapper={kind: dtype}.get)
    is_whole = ((present == present.round()) & (abs(present) < EXACT)).all()
    return series.astype("int64" if len(present) == len(series) else "Int64") if is_whole else series
