"""Following each raw column through a pipeline's steps. An output that comes from several is a *made* column, and the
steps after it are followed from there.

The steps of a library are described by the function `outputs` of its own module. `effects` has the terms.
"""

from collections.abc import Callable, Hashable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache, partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from treeproof.importers.checking.sparse_frames import refuse_shifted_fills, sparse_dtypes
from treeproof.importers.pipelines.effects import (
    BINNED,
    ENCODED,
    FILLED,
    FLAGGED,
    MONOTONE,
    NEARLY_MONOTONE,
    UNKNOWN,
    Effect,
    StepOutput,
    combining,
    refusal,
)
from treeproof.importers.pipelines.feature_engine_formulas import refused_at_zero
from treeproof.importers.pipelines.numpy_formulas import plain_dtype
from treeproof.importers.pipelines.stand_in import Untraceable
from treeproof.importers.pipelines.trace_check import followed_run
from treeproof.importers.predictor import AnyCategory, Predictor, copy_of
from treeproof.importers.registry import STEP_LIBRARIES, custom_method, importer, package_of
from treeproof.model.formulas import terms
from treeproof.model.formulas.terms import Term
from treeproof.tables.column import Column
from treeproof.tables.frames import source_of

Stage = Callable[[Any], Any]  # from a raw table to what some step or operation is given


class Break(NamedTuple):
    """Values of a stage's column at which an output may stop being monotone."""

    order: int  # a stage comes after all that lead to it
    stage: Stage
    position: int
    values: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Trace:
    """One output of the steps so far: the raw column that it comes from, and how it depends on that."""

    column: int
    kind: int | None = (
        None  # MONOTONE, NEARLY_MONOTONE, BINNED or UNKNOWN, between its breaks. None is the raw value itself.
    )
    breaks: tuple[Break, ...] = ()
    may_wrap: bool = False
    is_filled: bool = False
    markers: tuple[Any, ...] = ()  # the raw values, besides NaN, that an imputer replaces
    categories: tuple[Any, ...] | None = None  # those of the raw column, if a step encodes it. They may be unknown.
    later_known: tuple[Any, ...] = ()  # a later encoder's categories, which the raw column probably had too
    is_partial: bool = False  # training had more categories than these
    unread_code: str = ""  # the name of a step on the way that could not be followed
    reads: frozenset[int] = frozenset()  # the raw columns. They are other than `column` only if that is a made one.
    formula: Callable[[], Term | None] | None = None  # of those, if the steps so far have one
    is_combined: bool = False  # as in a `Column`
    mixed_by: str = ""


def raw_trace(j: int) -> Trace:
    return Trace(j, reads=frozenset({j}), formula=partial(terms.column, j))


class Made(NamedTuple):
    """An output of a step that is taken for a column of its own, after the raw ones."""

    step: Any
    position: int
    stage: Stage  # that gives the step's outputs
    trace: Trace


class Asked(NamedTuple):
    """The data of a term without a formula: the column of a stage that holds its value."""

    stage: Stage
    position: int
    reads: tuple[int, ...]
    cause: str


def term_of(t: Trace, stage: Stage, position: int) -> Term:
    """A trace's formula, or else a term that stands for what this column of a stage holds."""
    cause = t.mixed_by or "The pipeline has a step without a formula between two that combine columns"
    return (t.formula and t.formula()) or Term("asked", data=Asked(stage, position, tuple(sorted(t.reads)), cause))


@dataclass
class Tracer:
    """Follows the raw columns through the steps, and notes dropped columns, the user's code and in-place writes."""

    sample: Any  # a few raw rows, on which the user's own code is run
    n_columns: int
    made: list[Made] = field(default_factory=list)
    dropped: list[Trace] = field(default_factory=list)  # columns that a step reads, and that go no further
    has_code: bool = False  # whether there is such code, which may do something else on another kind of table
    writers: list[Any] = field(default_factory=list)  # the steps that write into their input
    n_stages: int = 0
    is_on_copies: bool = False  # whether the steps are copies, which will be given taps

    def follow(self, steps: Sequence[Any], traces: list[Trace], stage: Stage = lambda X: X) -> list[Trace]:
        """The traces of the steps' outputs, from those of their inputs, which `stage` gives."""
        for k, step in enumerate(steps):
            given = partial(_compose, stage, partial(transform, steps[:k]))
            if type(step) in (ColumnTransformer, FeatureUnion) and not custom_method(step):
                traces = self._side_by_side(step, traces, given)
            else:
                traces = self._one_step(step, traces, given)
        return traces

    def _one_step(self, step: Any, traces: list[Trace], stage: Stage) -> list[Trace]:
        if sparse_dtypes(self.sample):
            refuse_shifted_fills(stage(copy_of(self.sample)), step)
        is_code = package_of(type(step)) not in STEP_LIBRARIES or (type(step) is FunctionTransformer and step.func)
        if is_code or custom_method(step):
            outputs, unread, doing = self._outputs_of_code(step, len(traces), stage)
            traces = [replace(t, unread_code=unread or t.unread_code) for t in traces]
        else:
            outputs, doing = _library_outputs(step, len(traces)), "which mixes columns without a formula"
        self.writers += [step] * (getattr(step, "copy", True) is False)
        first = self.n_stages

        def after(output: StepOutput) -> Trace:
            trace = traces[output.source]
            for effect in output.effects:
                place = first, stage, output.source
                if inside := effect.inside:
                    place = first + 1 + inside.order, partial(_compose, stage, inside.input_of), inside.position
                trace = _after(trace, effect, partial(Break, *place))
                self.n_stages = max(self.n_stages, place[0] + 1)
            return trace

        result, cause = (
            partial(_compose, stage, partial(transform, [step])),
            f"The pipeline has a {type(step).__name__} step, {doing}",
        )
        dtypes = cache(lambda: _dtypes_of(result(copy_of(self.sample))))

        @cache
        def given(place: Any) -> Term:
            if not isinstance(place, tuple):
                return term_of(traces[place], stage, place)
            (_, input_of, position), reads = place
            inside = Trace(0, reads=frozenset().union(*(traces[j].reads for j in reads)), mixed_by=cause)
            return term_of(inside, partial(_compose, stage, input_of), position)

        def formula_of(k: int, output: StepOutput) -> Term | None:
            dtype = plain_dtype(dtypes()[k])
            return output.formula(dtype, given) if output.formula and dtype is not None else None

        # An encoder repeats one output for each of its categories, and following that one takes a pass over them all.
        followed = {id(output): output for output in outputs if not output.others}
        known, found = {key: after(output) for key, output in followed.items()}, list[Trace]()
        for k, output in enumerate(outputs):
            t, inputs = known.get(id(output)), [traces[j] for j in sorted(output.reads)]
            formula = cache(partial(formula_of, k, output)) if output.effects else inputs[0].formula
            # A made column has too many values to list, so a step that is not monotone makes a new one of it.
            if t is None or (t.kind == UNKNOWN and t.column >= self.n_columns and output.formula):
                reads, unread = frozenset().union(*(x.reads for x in inputs)), max(x.unread_code for x in inputs)
                t = Trace(self.n_columns + len(self.made), MONOTONE, unread_code=unread, reads=reads, formula=formula)
                self.made.append(Made(step, k, result, replace(t, mixed_by=cause)))
                self.dropped += [t, *inputs]
                if output.formula is None:
                    self.dropped += [
                        Trace(j, UNKNOWN, unread_code=unread, is_combined=True, mixed_by=cause * (len(reads) > 1))
                        for j in reads
                    ]
            found.append(replace(t, formula=formula))
        if package_of(type(step)) == "feature_engine" and not custom_method(step):
            self.dropped += map(after, refused_at_zero(step, list(step.feature_names_in_)))
        self._drop(traces, {output.source for output in outputs}, package_of(type(step)) == "sklearn" and not is_code)
        return found

    def _outputs_of_code(self, step: Any, n_inputs: int, stage: Stage) -> tuple[list[StepOutput], str, str]:
        """The outputs of a user's own step, its name if its code could not be followed, and why one has no formula."""
        self.has_code = True
        try:
            given = stage(copy_of(self.sample))
            width = step.transform(copy_of(given)).shape[1]
        except Exception as error:  # the user's code can raise anything
            raise ValueError(
                f"The pipeline's {type(step).__name__} step has to be run on a table to be understood, and it failed "
                f"with {type(error).__name__}: {str(error)[:200]}. Pass one that the model takes: "
                "as_ensemble(model, X)."
            ) from error
        try:
            run = followed_run(copy(step) if self.is_on_copies else step, given)
        except (Untraceable, Exception) as error:
            cause = str(error) if isinstance(error, Untraceable) else "does more than can be followed"
            return [combining(range(n_inputs))] * width, f"{type(step).__name__}.transform", f"whose code {cause}"
        self.writers += [step] * run.writes_input
        return run.outputs, "", "whose code combines columns by an operation that has no formula here"

    def _side_by_side(self, step: Any, traces: list[Trace], stage: Stage) -> list[Trace]:
        """Follow each part of a ColumnTransformer or a FeatureUnion, and join their outputs."""
        check_is_fitted(step)
        is_union, outputs, used = type(step) is FeatureUnion, list[Trace](), set[int]()
        for name, part, *key in step.transformer_list if is_union else step.transformers_:
            chosen = list(range(len(traces))) if is_union else step._transformer_to_input_indices[name]
            if not len(chosen) or (isinstance(part, str) and part == "drop"):
                continue
            used.update(chosen)
            given = stage if is_union else partial(_compose, stage, partial(_safe_indexing, indices=key[0], axis=1))
            n_writers = len(self.writers)
            found = self.follow(steps_of(part), [traces[j] for j in chosen], given)
            if (is_union or isinstance(key[0], slice)) and len(self.writers) > n_writers:  # the others share its table
                raise refusal(
                    self.writers[-1], "which writes into a table that other steps read", "Let it make a copy."
                )
            is_weighted = (step.transformer_weights or {}).get(name, 1) != 1
            weighted = (replace(t, kind=MONOTONE if t.kind is None else t.kind, formula=None) for t in found)
            outputs += weighted if is_weighted else found
        self._drop(traces, used, False)
        return outputs

    def _drop(self, traces: list[Trace], used: set[int], reads_all: bool) -> None:
        """Keep the inputs that lead to no output if a step reads them, since it can still refuse their values."""
        is_read = [reads_all or t.kind is not None or t.categories is not None for t in traces]
        self.dropped += [t for j, t in enumerate(traces) if j not in used and is_read[j]]


def _dtypes_of(X: Any) -> list[Any]:
    """Those of a step's outputs. An array of objects hides what its columns hold."""
    source = source_of(X)
    return source.frame(range(len(source.names))).dtypes.tolist()


def _library_outputs(step: Any, n_inputs: int) -> list[StepOutput]:
    check_is_fitted(step)
    library = importer(STEP_LIBRARIES[package_of(type(step))])
    if not library.knows(type(step)) or (outputs := library.outputs(step, n_inputs)) is None:
        raise refusal(step)
    return outputs


def _after(t: Trace, effect: Effect, break_at: Callable[[tuple[float, ...]], Break]) -> Trace:
    """A trace after one more effect."""
    if t.categories is not None or t.kind == BINNED:  # it has few values, and each will be tried
        return t
    kind, known = effect.kind, [value for value in effect.breaks if value is None or not pd.isna(value)]
    numbers = tuple(float(value) for value in known if isinstance(value, Real | np.bool_))
    if kind == ENCODED and t.kind is None:
        return replace(t, categories=(*known, *t.markers), is_partial=effect.is_partial)
    if kind == ENCODED and len(numbers) < len([value for value in known if value is not None]):
        return replace(t, kind=UNKNOWN, later_known=tuple(known))  # text, which the steps may have made from anything
    if t.kind == UNKNOWN or kind == UNKNOWN or (kind == ENCODED and not numbers):
        return replace(t, kind=UNKNOWN)
    if numbers or effect.may_wrap:
        t = replace(t, breaks=(*t.breaks, break_at(numbers)), may_wrap=t.may_wrap or effect.may_wrap)
    if kind in (FILLED, FLAGGED):
        return replace(t, is_filled=True, markers=(*t.markers, *known) if t.kind is None else t.markers)
    return replace(
        t,
        kind=BINNED
        if kind in (BINNED, ENCODED)
        else NEARLY_MONOTONE
        if NEARLY_MONOTONE in (kind, t.kind)
        else MONOTONE,
    )


def flatten(model: Any) -> list[Any]:
    """The steps that act on a row when it is predicted. A sampler acts only in training, unless it transforms too."""
    if isinstance(model, Pipeline):
        return [inner for _, step in model.steps for inner in steps_of(step)]
    if isinstance(model, FrozenEstimator):
        return steps_of(model.estimator)
    is_sampler = hasattr(model, "fit_resample") and not hasattr(model, "transform")
    return [] if model is None or (isinstance(model, str) and model == "passthrough") or is_sampler else [model]


def steps_of(part: Any) -> list[Any]:
    """As `flatten`, but a Pipeline of the user's own class stays whole, since it may do more than its steps."""
    return [part] if isinstance(part, Pipeline | FrozenEstimator) and custom_method(part) else flatten(part)


def transform(steps: Sequence[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X)
    return X


def _compose(first: Stage, second: Stage, X: Any) -> Any:
    return second(first(X))


def with_model(traces: Sequence[Trace], inner: Predictor) -> list[Trace]:
    """The traces of the outputs, after what the model at the pipeline's end does to them itself."""
    if len(inner.columns) != len(traces):
        raise ValueError(f"The pipeline's steps give {len(traces)} columns, but its model takes {len(inner.columns)}.")
    found = []
    for t, column in zip(traces, inner.columns, strict=True):
        if column.unread_code:
            t = replace(t, unread_code=column.unread_code)
        if column.is_listed and t.kind != BINNED:
            t = replace(t, kind=UNKNOWN)
        t = replace(t, is_combined=t.is_combined or column.is_combined, mixed_by=column.mixed_by or t.mixed_by)
        knows_categories = column.categories or column.name in inner.seen
        if column.categories is not None and knows_categories and t.categories is None and t.kind != BINNED:
            if t.kind is None:
                t = replace(t, categories=(*column.categories, *t.markers))
            else:
                t = replace(t, kind=UNKNOWN, later_known=column.categories)
        found.append(t)
    return found


def with_limits(t: Trace, k: int, column: Column, stage: Stage) -> Trace:
    """The trace of output k, where the trees of an inner Pipeline do not hold for all values of that `column`."""
    t = replace(t, unread_code=t.unread_code or column.unread_code)
    if t.categories is not None or t.kind in (BINNED, UNKNOWN):
        return t
    if column.is_listed or column.is_number_too:  # one member of a committee takes these numbers for categories
        return replace(t, kind=UNKNOWN)
    return replace(t, breaks=(*t.breaks, Break(2**62, stage, k, tuple(column.excluded_ends.ravel().tolist()))))


def raw_predictor(names: Sequence[Hashable], traces: Sequence[Trace], inner: Predictor) -> Predictor:
    """The predictor of the model at the pipeline's end, on the raw columns. Its own columns are the first `traces`."""
    found: dict[int, dict[Any, None] | None] = {}
    categoricals, seen = dict[Hashable, Any](), dict[Hashable, Any]()
    for t, column in zip(traces, inner.columns, strict=False):
        is_as_given = t.kind is None and t.categories == (*(column.categories or ()), *t.markers)
        if is_as_given and column.categories is not None:  # no step has encoded it
            if column.name in inner.categoricals:
                categoricals[names[t.column]] = inner.categoricals[column.name]
            if column.name in inner.seen:
                seen[names[t.column]] = inner.seen[column.name]
    # An encoder's outputs share their categories.
    distinct = {(t.column, id(t.categories), id(t.later_known)): t for t in traces if t.column < len(names)}
    for t in distinct.values():
        known = found.setdefault(t.column, None)
        if t.later_known or t.is_partial:
            seen[names[t.column]] = t.later_known or AnyCategory(not set(t.categories or ()) <= set(t.markers))
        if t.categories is not None:
            found[t.column] = (known or {}) | dict.fromkeys(value for value in t.categories if not pd.isna(value))
    # A column that no output reads gets no categories, and since it allows unseen ones it may hold anything.
    listed, unknown = [found.get(j, {}) for j in range(len(names))], {t.column for t in traces if t.kind == UNKNOWN}
    as_numbers = {t.column for t in traces[: len(inner.columns)] if t.categories is None}
    as_numbers |= {t.column for t, column in zip(traces, inner.columns, strict=False) if column.is_number_too}
    as_numbers |= {t.column for t in traces if t.is_combined and t.kind is None}
    columns = []
    for j, (name, c) in enumerate(zip(names, listed, strict=True)):
        column = Column(name, None if c is None else tuple(c), True, True, True, is_listed=c is None and j in unknown)
        columns.append(replace(column, is_number_too=c is not None and j in as_numbers))
    return replace(inner, columns=with_marks(columns, traces), categoricals=categoricals, seen=seen)


def with_marks(columns: Sequence[Column], traces: Sequence[Trace]) -> tuple[Column, ...]:
    """The raw columns, each with the steps on it that could not be followed, or that combine it with others."""
    marks: list[dict[str, Any]] = [{"unread_code": "", "is_combined": False, "mixed_by": ""} for _ in columns]
    for t in traces:
        for j in (j for j in ({t.column} if t.column < len(columns) else t.reads) if j < len(columns)):
            marks[j] |= {name: value for name in marks[j] if (value := getattr(t, name))}
            marks[j]["is_combined"] |= t.column >= len(columns)
    return tuple(replace(column, **own) for column, own in zip(columns, marks, strict=True))
