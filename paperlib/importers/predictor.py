"""The user's own model, which is the judge of every verdict."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from paperlib.data.features import Column, encode, is_numeric
from paperlib.data.frames import ArrowSource, Source, SparseSource, source_of
from paperlib.data.table import Table
from paperlib.ensemble import Trees, positions


def _predict(model: Any, X: Any) -> Any:
    return model.predict(X)


@dataclass(frozen=True, eq=False)
class Predictor:
    """Calls the very object that the user passed, on the kind of table that they passed.

    Only if the model refuses that table, as a booster refuses text, does it get the same cells in the dtypes that it
    was trained with.
    """

    model: Any
    classes: np.ndarray
    columns: tuple[Column, ...]  # as they were in training
    named: bool
    predict: Callable[[Any, Any], Any] = _predict
    gives: Literal["labels", "probabilities", "margins"] = "labels"  # what `predict` returns
    cutoff: float | None = None
    # The columns that it was trained on as pandas categoricals, with their categories if it has kept them.
    categoricals: Mapping[Hashable, pd.Index | None] = field(default_factory=dict)
    # A binary model's `predict_proba` of the second class's scores, where that is not the trees' own link.
    link: Callable[[Trees, np.ndarray], np.ndarray] | None = None
    custom: str = ""  # the name of any method of the user's own that takes part in predicting
    takes: Hashable = None  # the form of table that it takes as it stands

    def labels(self, table: Table) -> np.ndarray:
        """Positions in `classes`."""
        return self.answer(self.handed(table))

    def answer(self, X: Any) -> np.ndarray:
        if self.cutoff is not None:
            return (self.probabilities(X)[:, 1] >= self.cutoff).astype(np.int64)
        output = self._call(self.predict, X)
        if self.gives == "labels":
            if output.ndim == 2 and output.shape[1] > 1:
                raise ValueError(f"The model's own predict gives {output.shape[1]} columns, and not one label a row.")
            return positions(self.classes, output)
        if output.ndim == 2:
            return output.argmax(axis=1)
        return (output > (0 if self.gives == "margins" else 0.5)).astype(np.int64)

    def probabilities(self, X: Any) -> np.ndarray:
        """One column for each class."""
        output = self._call((lambda model, X: model.predict_proba(X)) if self.gives == "labels" else self.predict, X)
        # LightGBM's predict_proba gives margins if it was trained with a custom objective.
        if self.gives == "margins" or (self.gives == "labels" and output.ndim == 1):
            output = expit(output) if output.ndim == 1 else softmax(output, axis=1)
        return (np.column_stack([1 - output, output]) if output.ndim == 1 else output).astype(np.float64)

    def _call(self, method: Callable[[Any, Any], Any], X: Any) -> np.ndarray:
        X = X.copy() if hasattr(X, "copy") else X  # a step with copy=False writes into its input
        try:
            with warnings.catch_warnings(action="ignore"):  # of names and unseen categories, at each of many calls
                return np.asarray(method(self.model, X))
        except MemoryError:
            raise
        except Exception as error:  # each library has errors of its own
            cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300]}"
            raise ValueError(f"The model's own predict refuses this table, with {cause}") from error

    def handed(self, table: Table) -> Any:
        """What the model is given for these rows."""
        source = source_of(table.native())
        if not isinstance(source, SparseSource):  # of which `table` may have only the columns in use
            source = source.select(table.origin[: len(self.columns)])
        return source.X if table.source.form == self.takes else self.as_trained(source)

    def as_trained(self, source: Source) -> Any:
        """The model's columns, with the names and the kinds of dtype that they had in training."""
        if isinstance(source, SparseSource):  # it stays sparse, since an absent cell may mean a gap
            return source.by_row.astype(np.result_type(source.X.dtype, np.float32))
        frame = source.frame(range(len(self.columns)))
        if isinstance(source, ArrowSource):  # the order of its categories is an accident, and says nothing of codes
            coded = [j for j, c in enumerate(self.columns) if self.categoricals.get(c.name, ()) is None]
            frame = frame.astype({frame.columns[j]: object for j in coded})
        columns = {c.name: self._as_trained(frame.iloc[:, j], c) for j, c in enumerate(self.columns)}
        frame = pd.DataFrame(columns, copy=False)
        has_categoricals = any(isinstance(dtype, pd.CategoricalDtype) for dtype in frame.dtypes)
        return frame if self.named or has_categoricals else frame.to_numpy()

    def _as_trained(self, cells: pd.Series, column: Column) -> pd.Series:
        cells = cells.reset_index(drop=True)
        if (known := self.categoricals.get(column.name)) is not None:
            read, codes = encode(cells, Column(column.name, tuple(known.tolist()), allows_unseen=column.allows_unseen))
            categories = known if len(read.categories or ()) == len(known) else pd.Index(read.categories)
            return pd.Series(pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), categories))
        if column.name in self.categoricals and isinstance(cells.dtype, pd.CategoricalDtype):
            return cells
        if column.categories is not None and not is_numeric(pd.Index(column.categories).infer_objects().dtype):
            is_worded = bool(column.categories) and all(isinstance(word, str) for word in column.categories)
            if is_worded and is_numeric(cells.dtype) and cells.notna().any():
                raise ValueError(f"Column {column.name!r} holds numbers, but the model was trained on words there.")
            return cells if cells.dtype == object else cells.astype(object).where(cells.notna(), np.nan)
        if isinstance(cells.dtype, np.dtype) and cells.dtype.kind == "f":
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


class Reading(NamedTuple):
    """A model's trees as they act on one table, and that table's columns as they read them."""

    trees: Trees
    columns: tuple[Column, ...]


class Import(NamedTuple):
    """What an importer makes of a model.

    The same trees act differently on different tables: a library may round an array of integers, or take an absent
    cell for a gap. So `build` is given what the model would be handed, or None for a table like the training table.
    """

    predictor: Predictor
    build: Callable[[Source | None], Reading]
    declines: Callable[[Source], bool] = lambda source: False  # a table that it is not safe even to try
    has_steps: bool = False  # a Pipeline's
    optional: frozenset[Hashable] = frozenset()  # the columns that a table with names may lack
    margin: Callable[[Trees, np.ndarray], np.ndarray] = lambda trees, scores: scores  # its decision_function
    absent_is_missing: bool = False  # in a sparse matrix; `build` leaves that to whoever knows which columns move
    state: Sequence[Any] = ()  # of the model when it was read; see `state_of`
