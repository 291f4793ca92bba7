"""The columns that a pipeline's steps make from several others, on one table.

Each gets a formula in the raw columns. To the steps after it, it is then a raw column like any other. Where a step has
no formula, that step is *asked* what it gives each row. That holds only for those rows, or if it reads a single column,
for each category and listed value of that.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from treeproof.errors import UnsupportedModelError
from treeproof.importers.pipelines.effects import UNKNOWN, refusal
from treeproof.importers.pipelines.numpy_formulas import plain_dtype
from treeproof.importers.pipelines.steps import Asked, Made, Stage, Trace, Tracer, term_of, transform
from treeproof.importers.pipelines.taps import ProbeTable, Taps
from treeproof.importers.predictor import Predictor
from treeproof.model.formulas import terms
from treeproof.model.formulas.made import made_feature
from treeproof.model.formulas.program import Program, depending, evaluate, flattened, row_keys, substituted
from treeproof.model.formulas.terms import FLOAT, Term, call
from treeproof.model.splits import TreesAndColumns, with_formulas
from treeproof.model.trees import Trees
from treeproof.tables.column import Column
from treeproof.tables.frames import source_of
from treeproof.tables.grids import LIMIT, grid_of, limits
from treeproof.tables.table import Table, same

MAX_MADE = 5000
COMPARED = 2000  # rows on which each formula has to give just what its step does
# A formula of only these gives a blank or an infinity only if it reads one, or overflows.
_TAME = ("add", "subtract", "multiply", "negative", "absolute", "square", "minimum", "maximum", "cast", "fill", "where")


class Making:
    def __init__(
        self, tracer: Tracer, taps: Taps, steps: Sequence[Any], outputs: Sequence[Trace], inner: Predictor
    ) -> None:
        """`tracer` has followed `steps`, which are copies that begin with `taps`, to the `outputs`."""
        if len(tracer.made) > MAX_MADE:
            raise UnsupportedModelError(f"The pipeline makes {len(tracer.made):,} columns; the limit is {MAX_MADE:,}.")
        self.made, self.steps, self.outputs, self.n_raw = tracer.made, steps, outputs, tracer.n_columns
        self.formulas = [term_of(made.trace, made.stage, made.position) for made in self.made]
        # The model at the end may make columns of its own, from these outputs.
        at_end = partial(transform, steps)
        self.for_inner = {
            k: term_of(t if column.categories is None else replace(t, formula=None), at_end, k)
            for k, (t, column) in enumerate(zip(outputs, inner.columns, strict=True))
            if column.is_combined
        }
        self.mixed_by = {k: column.mixed_by for k, column in enumerate(inner.columns) if column.mixed_by}
        for step in {id(made.step): made.step for made in self.made}.values():
            taps.attach(step, {made.position: k for k, made in enumerate(self.made) if made.step is step})

    def needs(self, traces: Sequence[Trace]) -> list[Trace]:
        """More traces of raw columns: for those that formulas read, and that have to be listed or to stay."""
        program, found = flattened([*self.formulas, *self.for_inner.values()])[0], list[Trace]()
        for operation in program:
            if operation.name == "column":
                found.append(Trace(operation.data, is_combined=True))
            elif operation.name == "asked":
                asked: Asked = operation.data
                cause = asked.cause if len(asked.reads) > 1 else ""
                found += [Trace(j, UNKNOWN, is_combined=True, mixed_by=cause) for j in asked.reads]
        for t in (t for t in traces if t.column >= self.n_raw and t.kind == UNKNOWN):
            cause = (
                f"a step that is not known to be monotone, after {type(self.made[t.column - self.n_raw].step).__name__}"
            )
            found += [Trace(j, UNKNOWN, mixed_by=f"The pipeline has {cause}") for j in t.reads]
        for k, cause in self.mixed_by.items():
            found += [Trace(j, UNKNOWN, mixed_by=cause) for j in self.outputs[k].reads]
        return found

    def resolve(self, table: Table, samples: Table, position: Mapping[int, int]) -> None:
        """Ask the steps that have no formula, and check the others. `position` has each raw column's in the table."""
        self.table, self.samples, self.position = table, samples, position
        self.ask = cache(lambda stage, rows: source_of(stage(rows.to_native())))
        self.formulas = substituted(self.formulas, self._leaf)
        program, places = flattened(self.formulas)
        found, is_tame = evaluate(program, table.values.T, len(table)), _are_tame(program, table)
        is_rough = depending(program, [operation.name == "rough" for operation in program])
        self.values = np.array([found[k] for k in places]).reshape(len(places), len(table)).T
        self.dtypes, self.is_tame = list[np.dtype](), [is_tame[k] for k in places]
        first = table if len(table) <= COMPARED else table.take(slice(COMPARED))
        for made, term, k in zip(self.made, self.formulas, places, strict=True):
            given = self.ask(made.stage, table if term.name == "given" else first)
            theirs, dtype = self._read(given, made.position), plain_dtype(given.frame([made.position]).dtypes.iloc[0])
            _compare(made, found[k][: len(theirs)], theirs, is_rough[k])
            # On other rows, pandas may give floats where these have whole numbers.
            is_kept = dtype is not None and (dtype.kind in "fb" or (term.is_whole and is_tame[k]))
            self.dtypes.append(dtype if dtype is not None and is_kept else FLOAT)

    def _read(self, given: Any, position: int, column: Column | None = None) -> np.ndarray:
        try:
            return Table.of(given, [column or Column(position, allows_infinite=True)], at=[position]).values[:, 0]
        except ValueError as error:
            raise UnsupportedModelError(
                f"The pipeline has a step that combines columns into text. Add such a column to the table. {error}"
            ) from None

    def _leaf(self, term: Term, column: Column | None = None) -> Term:
        if term.name == "column":
            j = self.position[term.data]
            if (categories := self.table.columns[j].categories) is None:
                return terms.column(j, plain_dtype(self.table.dtypes[j]) or FLOAT)
            return terms.by_code(
                terms.column(j), pd.to_numeric(pd.Series(categories, dtype=object), "coerce").astype(float)
            )
        stage, position, reads, _ = term.data
        at = [self.position[j] for j in reads]
        categories = self.table.columns[at[0]].categories if len(at) == 1 else None
        if categories is not None:  # the sample rows have each category in turn, and last of all a blank
            values = self._read(self.ask(stage, self.samples), position, column)
            return terms.by_code(terms.column(at[0]), values[: len(categories)], values[-1])
        values = self._read(self.ask(stage, self.table), position, column)
        if len(at) > 1:
            return self._given(at, values)
        own = self.table.values[:, at[0]]
        keys, first = np.unique(own[~np.isnan(own)], return_index=True)
        if_blank = np.append(values[np.isnan(own)], np.nan)[0]
        listed = values[~np.isnan(own)][first] if len(keys) else [np.nan]
        return terms.steps(terms.column(at[0]), keys[:-1], listed, if_blank)

    def _given(self, at: Sequence[int], values: np.ndarray) -> Term:
        keys, first = np.unique(row_keys(list(self.table.values[:, at].T)), return_index=True)
        return Term("given", tuple(map(terms.column, at)), FLOAT, (keys, values[first]))

    def extended(
        self, predictor: Predictor, raw: Sequence[Column], may_go_far: bool
    ) -> tuple[Table, Table, list[Column], list[int]]:
        """`_sample_rows` with the made columns, which show each special value that the pipeline takes there.

        Lastly, the made columns that the steps can be followed in up to the largest float, as a ratio may need.
        """
        d, ordinary = len(raw), [np.append(own[abs(own) < LIMIT], 1)[0] for own in self.values.T]
        values = np.tile(np.array(ordinary, float), (len(self.samples), 1))
        columns = [Column(f"output {made.position} of {type(made.step).__name__}") for made in self.made]
        row, far = self._beside(self.samples.take(slice(1)), values[:1], columns), list[int]()

        def with_value(k: int, *value: float) -> Any:
            rows = row.take(np.zeros(len(value), int))
            return rows.moved(
                np.where(np.arange(d + len(columns)) == d + k, np.array(value)[:, None], rows.values)
            ).to_native()

        for k, dtype in enumerate(self.dtypes):
            is_tried = dtype.kind == "f" and not self.is_tame[k]
            for place, special in ((-3, -np.inf), (-2, np.inf), (-1, np.nan)) if is_tried else ():
                values[place, k] = special if predictor.accepts(with_value(k, special)) else ordinary[k]
            has_missing, has_infinity = bool(np.isnan(values[-1, k])), bool(np.isinf(values[:, k]).any())
            columns[k] = replace(columns[k], allows_missing=has_missing, allows_infinite=has_infinity)
            if is_tried and may_go_far and _takes(partial(transform, self.steps), with_value(k, *limits(dtype))):
                far.append(d + k)
        self.specials, self.far = values[-3:-1], far
        table = self.table.take(np.append(np.arange(len(self.table)), [0, 0]))
        samples = self._beside(self.samples, values, columns)
        return self._beside(table, np.vstack([self.values, self.specials]), columns), samples, [*raw, *columns], far

    def _beside(self, table: Table, values: np.ndarray, columns: Sequence[Column]) -> ProbeTable:
        parts = {f"{c.name} ({k})": values[:, k].astype(self.dtypes[k]) for k, c in enumerate(columns)}
        frame = pd.concat([table.frame.reset_index(drop=True), pd.DataFrame(parts)], axis=1).set_axis(table.frame.index)
        return ProbeTable(
            frame,
            (*table.columns, *columns),
            np.hstack([table.values, values]),
            np.append(table.grid, list(map(grid_of, self.dtypes))).astype(int),
            np.append(table.is_quantity, np.ones(len(columns), bool)),
            table.source,
            table.rows,
            np.append(table.origin, np.full(len(columns), -1)),
            np.hstack([table.changed, np.zeros(values.shape, bool)]),
            table.float_dtype
            if all(dtype == table.float_dtype for dtype in self.dtypes) and table.float_dtype
            else None,
            len(table.columns),
        )

    def finished(self, trees: Trees, columns: Sequence[Column], inner: TreesAndColumns) -> TreesAndColumns:
        """The trees with formulas in the place of the made columns. Those of the `inner` model come first."""
        d, (outputs, conditions) = len(columns) - len(self.made), (list[Term](), list[Term]())
        if formulas := inner[0].formulas:
            given = {k: self._inner_leaf(k, inner[1][k]) for k in formulas.reads}
            outputs, conditions = formulas.terms(lambda term: given[term.data])
        nodes, feature = trees.nodes.copy(), trees.nodes["feature"]
        nodes["feature"] = np.where(feature >= d, made_feature(len(outputs) + feature - d), feature)
        for k, (term, column) in enumerate(zip(self.formulas, columns[d:], strict=True)):
            if column.is_listed:
                outputs.append(
                    self._given([self.position[j] for j in sorted(self.made[k].trace.reads)], self.values[:, k])
                )
                continue
            size, refused = call("absolute", term), list(column.excluded)
            is_far = terms.all_of([call("less", LIMIT, size), call("less", size, np.inf)])
            if self.is_tame[k]:
                is_far = terms.negated(call("less_equal", size, LIMIT))
            else:
                refused += [(end, end) for end in (-np.inf, np.inf) if end not in self.specials[:, k]]
                conditions += [terms.negated(call("isnan", term))] * (not column.allows_missing)
            conditions += [terms.negated(terms.is_within(term, *np.sort(np.array(refused).T)))] if refused else []
            # The model has not been tried so far out, so no witness lies there. Nor, it may be, have the steps.
            doubt = terms.where(is_far, np.inf, 0)
            conditions.append(terms.rough(1, doubt))
            outputs.append(term if d + k in self.far else terms.rough(term, doubt))
        return with_formulas(trees._replace(nodes=nodes), outputs, conditions), tuple(columns[:d])

    def _inner_leaf(self, k: int, column: Column) -> Term:
        """What the inner model reads in its column k."""
        term, lenient = (
            self.for_inner[k],
            replace(column, allows_missing=True, allows_infinite=True, allows_unseen=True),
        )
        if column.categories is not None:
            term = term_of(replace(self.outputs[k], formula=None), partial(transform, self.steps), k)
        return self._leaf(term, lenient) if term.name == "asked" else substituted([term], self._leaf)[0]


def _are_tame(program: Program, table: Table) -> list[bool]:
    """Which operations can give a blank or an infinity only by overflowing."""
    is_finite = np.isfinite(table.values).all(axis=0)

    def is_wild(name: str, data: Any) -> bool:
        if name == "steps":
            return not np.isfinite(data[0][:, 1]).all()
        return not (is_finite[data] if name == "column" else np.isfinite(data) if name == "number" else name in _TAME)

    return [not own for own in depending(program, [is_wild(op.name, op.data) for op in program])]


def _compare(made: Made, ours: np.ndarray, theirs: np.ndarray, is_rough: bool) -> None:
    if not (agrees := same(ours, theirs) | (is_rough & np.isclose(ours, theirs, 1e-3, 1e-3))).all():
        i = int(np.argmin(agrees))
        raise refusal(
            made.step,
            f"whose output {made.position} is {float(theirs[i])} in row {i}, where our formula gives {float(ours[i])}",
            "So nothing is proved. If pandas has chosen a dtype by the values, start the step with astype(float).",
        )


def _takes(stage: Stage, X: Any) -> bool:
    try:
        stage(X)
    except (ValueError, ArithmeticError):
        return False
    return True
