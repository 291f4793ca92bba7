"""The ensemble that stands for a user's model. Libraries treat each kind of table differently, so it adapts to each."""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from treeproof.errors import UnsupportedModelError
from treeproof.importers.checking.sparse_frames import refuse_shifted_fills
from treeproof.importers.predictor import Output, ParsedModel, Predictor
from treeproof.importers.registry import import_model
from treeproof.importers.statements import ASK_OUTPUT, read_as
from treeproof.model.cutoffs import linked_proba, with_cutoff
from treeproof.model.ensemble import Ensemble
from treeproof.model.splits import on_columns
from treeproof.model.trees import LEAF, VALUE
from treeproof.tables.frames import ArraySource, PandasSource, Source, SparseSource, source_of
from treeproof.tables.table import Table, find_columns
from treeproof.types import Cutoff

WIDE = 10_000_000  # cells, past which only the columns that the trees split on are read from a sparse matrix
KEPT_FORMS = 8  # ensembles for other forms of table that one ensemble remembers


@dataclass
class Memo:
    """What an imported ensemble remembers between calls. None of it is pickled."""

    parsed: ParsedModel | None = None  # what it was made from
    made_for: Source | None = None  # the table whose values its trees were made for, if they depend on those
    is_stale: bool = False  # whether its thresholds have to be worked out again before their first use
    as_regressor: Any = None
    other_forms: list[Any] = field(default_factory=list)  # the ensembles for other forms of table, the newest first
    # The model's checksum when its trees were read. That is None if it has none, and unknown after a pickle.
    fingerprint: int | Literal["unknown"] | None = "unknown"
    passed: set[Hashable] = field(default_factory=set)  # the comparisons with the model that it has passed


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ImportedEnsemble(Ensemble):
    """`trees` and `columns` are right for tables of this `form`, or without one for a table like the training table."""

    predictor: Predictor
    form: Hashable = None
    used: tuple[int, ...] | None = None  # where its columns are in a wide sparse matrix
    memo: Memo = field(default_factory=Memo, init=False)

    @classmethod
    def of(cls, parsed: ParsedModel, X: Any, cutoff: Cutoff | None, *, convert: bool = False) -> Self:
        """The ensemble for tables like `X`. With `convert`, the model always gets them in its training dtypes."""
        source = None if X is None else source_of(X)
        predictor, given, used = parsed.predictor, None, None
        if source is None or source.named:
            predictor = replace(predictor, columns=tuple(c for c in predictor.columns if c.name not in parsed.optional))
        _refuse_unread_mixing(predictor)
        if source is not None:
            given = source.select(find_columns(source, predictor.columns, predictor.named))
            refuse_shifted_fills(given.X, predictor.model)
            if convert or parsed.must_convert(given) or not (_is_plain(given, predictor) or predictor.accepts(given.X)):
                given = source_of(predictor.as_trained(given))
            else:
                predictor = replace(predictor, accepted_form=source.form)
        trees, columns = parsed.trees_with_absent_cells(given)
        if isinstance(given, SparseSource) and len(given) * len(columns) > WIDE:
            read = [0, *np.unique(trees.nodes["feature"]).tolist(), *(trees.formulas.reads if trees.formulas else ())]
            used = tuple(sorted({j for j in read if j > LEAF}))
            trees = on_columns(trees, np.searchsorted(used, np.arange(len(columns))))
            columns = tuple(columns[j] for j in used)
        if cutoff is not None:
            if predictor.gives_only_labels:
                raise ValueError(f"A cut-off needs probabilities, but {type(predictor.model).__name__} gives none.")
            trees = with_cutoff(trees, predictor.link, cutoff, predictor.classes)
            predictor = replace(predictor, cutoff=copy(cutoff))
        form = None if source is None else source.form
        ensemble = cls(trees, columns, predictor.classes, predictor.named, predictor=predictor, form=form, used=used)
        ensemble.memo.parsed = parsed
        ensemble.memo.made_for = source if predictor.is_pipeline or predictor.seen else None
        return ensemble

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"memo": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # A step such as log1p can round differently on this machine, so the thresholds are recomputed at first use.
        # That takes the model's own names for the columns, which an audit may have replaced.
        has_own_names = [c.name for c in self.columns] == [c.name for c in self.predictor.columns]
        vars(self)["memo"] = Memo(is_stale=self.predictor.is_pipeline and has_own_names)

    @property
    def own_code(self) -> str:
        """The name of some code of the user's that takes part in the answers, and that the trees do not cover."""
        return self.predictor.custom_method or next((c.unread_code for c in self.columns if c.unread_code), "")

    @property
    def unchecked_assumption(self) -> str:
        if self.own_code and not self.predictor.is_trusted:
            return (
                f"{self.own_code} is your own code, which cannot be followed, and so could change an answer anywhere. "
                "If a step treats each row alone, or a method answers just as its library's does, state that with "
                "`trust_code` (an argument of as_ensemble)."
            )
        # Version 0.1.0 took such a booster for a classifier by its base score, and pickled it with this note.
        if self.predictor.output is None and any("seems to have had" in note for note in self.predictor.notes):
            return f"XGBoost does not record that a booster had a custom objective.{ASK_OUTPUT}"
        return ""

    def read(self, X: Any, also: Iterable[Hashable] = ()) -> Table:
        return Table.of(X, self.columns, named=self.named, also=also, at=self.used)

    def predict_original(self, table: Table) -> np.ndarray:
        return self.predictor.predict(self.predictor.input_for(table))

    def predict_encoded(self, values: np.ndarray) -> np.ndarray:
        if self.trees.link != VALUE:
            return super().predict_encoded(values)
        return linked_proba(self.trees, self.predictor.link, self.scores(values))[:, 1]

    def as_regressor(self) -> Self:
        """This booster read as a regressor, for one that does not record whether it is a classifier."""
        self.memo.as_regressor = self.memo.as_regressor or self.of(self._parse_again(None, as_values=True), None, None)
        return self.memo.as_regressor

    def adapt_to(self, X: Any, also: Iterable[Hashable] = (), cutoff: Cutoff | None = None) -> tuple[Self, Table]:
        source, cutoff = source_of(X), self.predictor.cutoff if cutoff is None else cutoff
        others, is_stale = self.memo.other_forms, self.memo.is_stale
        for ensemble in others if is_stale else (self, *others):
            if ensemble.form == source.form and ensemble.predictor.cutoff == cutoff:
                with suppress(ValueError):  # such as a category that it was not made for
                    table, formulas = ensemble.read(source, also), ensemble.trees.formulas
                    if not table.is_excluded(table.values).any() and (
                        not formulas or formulas.covers(table.values).all()
                    ):
                        return ensemble, table
        converts = is_stale and source.form == self.form and self.predictor.accepted_form is None
        ensemble = self.of(self.parsed(source), source, cutoff, convert=converts)
        others[:] = [ensemble, *others[: KEPT_FORMS - 1]]
        return ensemble, ensemble.read(source, also)

    def parsed(self, X: Any) -> ParsedModel:
        """What this was made from. A pickle does not hold that, so after one the model is parsed again."""
        if self.predictor.needs_table and X is not None:
            return self._parse_again(X)
        self.memo.parsed = self.memo.parsed or self._parse_again(X)
        return self.memo.parsed

    def reread(self, X: Any) -> Self:
        """The ensemble of the model as it is now."""
        return self.of(self._parse_again(X), X, self.predictor.cutoff)

    def _parse_again(self, X: Any, as_values: bool = False) -> ParsedModel:
        """Parse the model again, with all that the user has stated of it. A regressor stays one."""
        as_values = as_values or self.trees.link == VALUE
        parsed, output = import_model(self.predictor.model, X), self.predictor.output
        if output is None and parsed.predictor.may_be_classifier and len(self.classes_):  # see `unchecked_assumption`
            parsed = read_as(parsed, "margin", self.predictor.is_trusted, as_values)
            return parsed.with_predictor(output=None, notes=self.predictor.notes)
        parsed = read_as(parsed, output, self.predictor.is_trusted, as_values)
        # A bare booster may have been given its estimator's classes.
        return parsed if as_values else parsed.with_predictor(classes=self.classes_)


def import_renamed(
    model: Any,
    X: Any,
    own_names: Mapping[Any, Any],
    cutoff: Cutoff | None,
    as_values: bool = False,
    output: Output | None = None,
    trust_code: bool = False,
) -> ImportedEnsemble:
    """The ensemble for a pandas frame that we have read from a file, and whose columns the model calls `own_names`.

    Such a frame's dtypes are ours and not the user's, so the model gets it in the dtypes of its training.
    """
    renamed = X.rename(columns=own_names)
    parsed = read_as(import_model(model, renamed), output, trust_code, as_values)
    ensemble = ImportedEnsemble.of(parsed, renamed, cutoff, convert=True)
    ours = {own: name for name, own in own_names.items()}
    columns = tuple(replace(column, name=ours.get(column.name, column.name)) for column in ensemble.columns)
    return replace(ensemble, columns=columns, form=source_of(X).form)


def _refuse_unread_mixing(predictor: Predictor) -> None:
    """Code that cannot be followed and is given several columns is read only on its owner's word."""
    for column in () if predictor.is_trusted else predictor.columns:
        if column.mixed_by and column.unread_code:
            raise UnsupportedModelError(
                f"{column.mixed_by}, so it is not known to work on one column at a time, or on one row. Give it one "
                "column at a time, in a ColumnTransformer, or write it with whole columns, as in X.debt / X.income. Or "
                "add its columns to the table, and name them in the threat's `derived`. If it treats each row alone "
                "and none of its columns moves, state that with `trust_code` (an argument of as_ensemble)."
            )


def _is_plain(source: Source, predictor: Predictor) -> bool:
    """Whether these are plain numbers under the model's own names. Every model takes those, so it need not be tried."""
    if not isinstance(source, ArraySource | PandasSource) or predictor.is_pipeline or predictor.categoricals:
        return False
    dtypes = source.dtypes if isinstance(source, PandasSource) else [source.X.dtype]
    return (
        all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes)
        and all(column.categories is None for column in predictor.columns)
        and (not source.named or source.names.tolist() == [column.name for column in predictor.columns])
    )
