"""What an importer returns: a `Predictor`, which calls the user's own model, and a function that gives its trees."""

import warnings
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from treeproof._support.stored import Stored
from treeproof.model.cutoffs import read_cutoff
from treeproof.model.ensemble import positions
from treeproof.model.links import Link, both_classes
from treeproof.model.splits import TreesAndColumns, absent_as_missing
from treeproof.model.trees import Trees
from treeproof.tables.column import Column, encode, is_numeric
from treeproof.tables.frames import ArrowSource, Source, SparseSource, source_of
from treeproof.tables.table import Table
from treeproof.types import Cutoff

Output = Literal["margin", "probability"]


@dataclass(frozen=True, eq=False)
class Predictor(Stored):
    """Calls the very object that the user passed, on the kind of table that they passed.

    Only if the model refuses that table, as a booster refuses text, does it get the same cells in the dtypes that it
    was trained with. A predictor is pickled with its ensemble, so its functions cannot be closures.
    """

    model: Any
    classes: np.ndarray
    columns: tuple[Column, ...]  # as they were in training
    named: bool  # whether it was trained with column names
    returns: Literal["labels", "probabilities", "margins", "values"] = "labels"  # from its `predict`
    call: Callable[[Any, Any], Any] | None = None  # replaces `model.predict(X)`, for a booster that needs more
    # The columns that it was trained on as pandas categoricals, with their categories, or None if it kept only codes.
    categoricals: Mapping[Hashable, pd.Index | None] = field(default_factory=dict)
    link: Link | None = None  # a binary model's `predict_proba` at given scores, if the trees' own link differs
    margin: Link | None = None  # likewise its `decision_function`, if that is not the score itself
    gives_float32: bool = False  # from its `predict_proba`
    is_pipeline: bool = False  # with steps before the trees
    custom_method: str = ""  # the name of a predicting method that the user has overridden
    cutoff: Cutoff | None = None
    accepted_form: Hashable = None  # the `Source.form` of the tables that it takes without conversion
    # What it has seen in training, for the columns whose categories its trees take from the table at hand.
    seen: Mapping[Hashable, Container[Any]] = field(default_factory=dict)
    may_be_regressor: bool = False  # a bare booster with a custom objective does not record that it is a classifier
    may_be_classifier: bool = False  # a bare booster with the squared error may have been fitted to labels of 0 and 1
    output: Output | None = None  # what the user has stated that such a booster's prediction is
    is_trusted: bool = False  # whether they have stated that their own code adds nothing to the trees
    needs_table: bool = False  # which columns are categorical was inferred without a table, and one may correct that
    notes: tuple[str, ...] = ()  # warnings for the user about how the model is read
    is_stated: bool = False  # whether its trees are those that a class of the user's has given as `ensemble_`

    def _upgrade(self) -> None:
        vars(self)["gives_float32"] = vars(self).pop("is_single", False)

    @property
    def gives_only_labels(self) -> bool:
        """A class that states its trees need not have `predict_proba`. Its probabilities are then the trees' own."""
        return self.is_stated and self.returns == "labels" and not hasattr(self.model, "predict_proba")

    def predict(self, X: Any) -> np.ndarray:
        """The position in `classes` of the model's answer for each row, or a regressor's prediction."""
        if self.cutoff is not None:
            k, level = read_cutoff(self.cutoff, self.classes)
            return np.where(self.predict_proba(X)[:, k] >= level, k, 1 - k)
        output = self._output("predict", X)
        if self.returns == "values":
            return output.astype(np.float64).reshape(len(output))
        if self.returns == "labels":
            if output.ndim == 2 and output.shape[1] > 1:
                raise ValueError(f"The model's own predict gives {output.shape[1]} columns, and not one label a row.")
            return positions(self.classes, output.ravel())
        if output.ndim == 2:
            return output.argmax(axis=1)
        return (output > (0 if self.returns == "margins" else 0.5)).astype(np.int64)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class. A regressor's prediction takes the place of the second."""
        if self.returns == "values":
            return both_classes(self.predict(X))
        output = self._output("predict_proba" if self.returns == "labels" else "predict", X)
        # LightGBM's predict_proba gives margins if it was trained with a custom objective.
        if self.returns == "margins" or (self.returns == "labels" and output.ndim == 1):
            output = expit(output) if output.ndim == 1 else softmax(output, axis=1)
        return (both_classes(output) if output.ndim == 1 else output).astype(np.float64)

    def accepts(self, X: Any) -> bool:
        try:
            self.predict(X)
        except ValueError:
            return False
        return True

    def _output(self, method: str, X: Any) -> np.ndarray:
        X = copy_of(X)
        try:
            with warnings.catch_warnings(action="ignore"):  # each call would warn of names and unseen categories
                return np.asarray(self.call(self.model, X) if self.call else getattr(self.model, method)(X))
        except MemoryError:
            raise
        except Exception as error:  # each library has errors of its own
            cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300]}"
            raise ValueError(f"The model's own predict refuses this table, with {cause}") from error

    def input_for(self, table: Table) -> Any:
        """The table that the model is given for these rows."""
        source = source_of(table.to_native())
        if not isinstance(source, SparseSource):  # a sparse matrix stays whole, as `table` may have few of its columns
            source = source.select(table.origin[: len(self.columns)])
        return source.X if table.source.form == self.accepted_form else self.as_trained(source)

    def as_trained(self, source: Source) -> Any:
        """Convert the model's columns to the names and the kinds of dtype that they had in training."""
        if isinstance(source, SparseSource):  # it stays sparse, since an absent cell may mean a missing value
            return source.by_row.astype(np.result_type(source.X.dtype, np.float32))
        frame = source.frame(range(len(self.columns)))
        if isinstance(source, ArrowSource):  # the order of its categories is an accident, and says nothing of codes
            coded = [j for j, c in enumerate(self.columns) if self.categoricals.get(c.name, ()) is None]
            frame = frame.astype({frame.columns[j]: object for j in coded})
        columns = {c.name: self._column_as_trained(frame.iloc[:, j], c) for j, c in enumerate(self.columns)}
        frame = pd.DataFrame(columns, copy=False)
        has_categoricals = any(isinstance(dtype, pd.CategoricalDtype) for dtype in frame.dtypes)
        return frame if self.named or has_categoricals else frame.to_numpy()

    def _column_as_trained(self, cells: pd.Series, column: Column) -> pd.Series:
        cells = cells.reset_index(drop=True)
        if (known := self.categoricals.get(column.name)) is not None:
            read, codes = encode(cells, Column(column.name, tuple(known.tolist()), allows_unseen=column.allows_unseen))
            categories = known if len(read.categories or ()) == len(known) else pd.Index(read.categories)
            return pd.Series(pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), categories))
        if column.name in self.categoricals and isinstance(cells.dtype, pd.CategoricalDtype):
            return cells
        if column.categories is not None and not is_numeric(pd.Index(column.categories).infer_objects().dtype):
            is_text = bool(column.categories) and all(isinstance(category, str) for category in column.categories)
            if is_text and is_numeric(cells.dtype) and cells.notna().any():
                raise ValueError(f"Column {column.name!r} holds numbers, but the model was trained on words there.")
            return cells if cells.dtype == object else cells.astype(object).where(cells.notna(), np.nan)
        if column.is_listed and not is_numeric(cells.dtype):
            return cells.astype(object).where(cells.notna(), np.nan)
        # To the user's own code, 3 and True need not be the same as 3.0 and 1.0.
        if isinstance(cells.dtype, np.dtype) and (cells.dtype.kind == "f" or column.is_listed):
            return cells
        try:
            return pd.Series(encode(cells, Column(column.name))[1])
        except ValueError as error:
            if column.name not in self.categoricals:
                raise
            raise ValueError(
                f"{error} The model has kept only the codes of this column's categories, as XGBoost did before 3.1. "
                "Give it those codes, or a pandas categorical with the categories that it had in training."
            ) from None


@dataclass(frozen=True)
class AnyCategory:
    """Contains every category. It is in `Predictor.seen` where a model does not list all that it was trained on."""

    treats_others_alike: bool = True  # whether all unlisted categories get the same answers, as hashed ones do not

    def __contains__(self, category: object) -> bool:
        return True


class ParsedModel(NamedTuple):
    """What an importer makes of a model.

    One model acts differently on different tables: its library may round an array of integers, or go by a
    categorical's own codes. So `trees_for` takes the table that the model would be given, or None for one like the
    training table, and returns the trees and the columns that are right for it.
    """

    predictor: Predictor
    trees_for: Callable[[Source | None], TreesAndColumns]
    must_convert: Callable[[Source], bool] = lambda source: False  # a table that is not safe even to try as it stands
    optional: frozenset[Hashable] = frozenset()  # the columns that a table with names may lack
    absent_is_missing: bool = False  # in a sparse matrix; `trees_for` leaves that to its caller

    def trees_with_absent_cells(self, source: Source | None) -> TreesAndColumns:
        """`trees_for`, and then `absent_as_missing` on all columns if the model reads this table that way."""
        trees, columns = self.trees_for(source)
        if isinstance(source, SparseSource) and self.absent_is_missing:
            return absent_as_missing(trees, columns, np.arange(len(columns)))
        return trees, columns

    def with_predictor(self, **changes: Any) -> "ParsedModel":
        return self._replace(predictor=replace(self.predictor, **changes))

    def with_trees(self, change: Callable[[Trees], Trees]) -> "ParsedModel":
        """The model whose trees, for every table, are these after the `change`."""

        def trees_for(source: Source | None) -> TreesAndColumns:
            trees, columns = self.trees_for(source)
            return change(trees), columns

        return self._replace(trees_for=trees_for)

    def with_columns(self, change: Callable[[int, Column], Column]) -> "ParsedModel":
        """Likewise for the columns that its trees read. `change` gets each with its position."""

        def trees_for(source: Source | None) -> TreesAndColumns:
            trees, columns = self.trees_for(source)
            return trees, tuple(change(j, column) for j, column in enumerate(columns))

        return self._replace(trees_for=trees_for)


def recorded_columns(model: Any) -> tuple[list[Any], bool]:
    """The columns that a scikit-learn model was trained on, and whether they have names."""
    named = hasattr(model, "feature_names_in_")
    return list(model.feature_names_in_ if named else range(model.n_features_in_)), named


def copy_of(X: Any) -> Any:
    """A table to give to a model's steps, which may write into their input."""
    return X.copy() if hasattr(X, "copy") else X


def example_row(columns: Sequence[Column], number: float = 0.0) -> pd.DataFrame:
    """One row that a model with these columns takes: this number, and each column's first category."""
    return pd.DataFrame(
        {column.name: [(column.categories or [number if column.categories is None else 0])[0]] for column in columns}
    )
