"""Resolving what the files of a model and a table leave ambiguous, so that no verdict rests on a guess.

An example is whether an XGBoost model takes 0 for missing. Each ambiguity has a few candidates, and a choice of one for
each makes a *reading* of the files. The user may have stated the right candidate. Otherwise those that the model
refuses are dropped, and so are those that do not reproduce the deployed model's scores, if the table has such a column.
If the model can tell two of the remaining ones apart, the audit stops with an error that names the option to set.
"""

import copy
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from treeproof.audit.files.category_codes import find_orders, in_stated_order
from treeproof.audit.files.checks import check_percentages
from treeproof.audit.files.columns import Columns
from treeproof.audit.files.statements import Statements
from treeproof.audit.files.xgboost_missing import possible_markers, set_missing, xgboost_parts
from treeproof.audit.in_memory import check_kind
from treeproof.importers.imported import ImportedEnsemble, import_renamed
from treeproof.importers.libraries.lightgbm_categories import OpenCategories
from treeproof.importers.libraries.xgboost import best_rounds, missing_of
from treeproof.importers.registry import library_of
from treeproof.model.formulas.program import content
from treeproof.model.trees import LEAF, sides
from treeproof.tables.table import Table, same
from treeproof.threats import Threat
from treeproof.types import Cutoff

T = TypeVar("T")
OR_SCORES = "Or name a column of the deployed model's own `scores`, which settles it."


class Reading(NamedTuple):
    """A model and a table, with one candidate chosen for each ambiguity."""

    model: Any
    X: pd.DataFrame
    ensemble: ImportedEnsemble
    table: Table
    convert: Callable[[pd.DataFrame], ImportedEnsemble]  # imports the model again, for another table like `X`
    order_error: ValueError | None  # to raise if this reading is chosen, since the order of its categories is ambiguous


class Ambiguity(NamedTuple):
    candidates: Sequence[Any]
    message: str  # for the error. It is empty if the first candidate that the model accepts is known to be right


@dataclass
class Resolver:
    """The search for the one reading of a model and a table that the evidence and the user's statements leave."""

    model: Any
    is_pickled: bool  # only a pickle holds an XGBoost estimator's `missing`
    columns: Columns
    threat: Threat
    stated: Statements
    cutoff: Cutoff | None
    tolerance: float | None

    def checked_reading(self) -> Reading:
        """That reading, once it has been checked against the deployed scores, or without them for percentages."""
        reading = self._best_reading()
        check_kind(reading.ensemble, self.tolerance)
        if self.columns.scores:
            self.columns.scores.check(reading.ensemble, reading.table)
        else:
            check_percentages(reading.ensemble, reading.table, self.columns.percentages)
        return reading

    def _best_reading(self) -> Reading:
        self._check_statements()
        ambiguities = dict(self._ambiguities())
        chosen, reading = self._first_reading(ambiguities)
        ambiguities |= self._missing_ambiguity(reading)
        chosen = {key: chosen.get(key, 0) for key in ambiguities}
        scores = self.columns.scores

        def misfit(reading: Reading) -> float:
            """How far a reading is from the deployed scores. It is 0 if it reproduces them, or if there are none."""
            return float(scores.excess_errors(reading.ensemble, reading.table.values).sum()) if scores else 0.0

        def alternatives(key: Hashable) -> Iterator[tuple[int, Reading]]:
            for k in (k for k in range(len(ambiguities[key].candidates)) if k != chosen[key]):
                with suppress(ValueError, TypeError):  # the model refuses that reading
                    yield k, self._read(ambiguities, chosen | {key: k})

        # Change one choice at a time while that comes closer to the scores. A tie goes to the earlier candidate.
        is_improving = bool(ambiguities)
        while is_improving:
            is_improving = False
            for key in ambiguities:
                for k, other in list(alternatives(key)) if misfit(reading) or chosen[key] else ():
                    if (misfit(other), k) < (misfit(reading), chosen[key]):
                        chosen[key], reading, is_improving = k, other, True
        if misfit(reading):
            return reading  # the check of the scores then refuses it, and says which rows differ
        for key, (_, message) in ambiguities.items():
            if message and any(not misfit(other) and _differ(reading, other) for _, other in alternatives(key)):
                raise ValueError(f"{message} {'The scores fit more than one reading.' if scores else OR_SCORES}")
        if reading.order_error:
            raise reading.order_error
        return reading

    def _check_statements(self) -> None:
        if self.stated.model_missing is not None and not xgboost_parts(self.model):
            raise ValueError("`model_missing` is for XGBoost, whose files do not store it. For blanks, see `missing`.")
        if self.stated.rounds and not self._is_bare_booster:
            raise ValueError("`rounds` is for a bare XGBoost Booster. Any other model knows which rounds it uses.")

    @property
    def _is_bare_booster(self) -> bool:
        return library_of(self.model) == "xgboost" and not hasattr(self.model, "get_booster")

    def _ambiguities(self) -> Iterator[tuple[Hashable, Ambiguity]]:
        for name, spellings in self.columns.spellings.items():
            first, last = (cells.astype(object) for cells in (spellings.candidates[0], spellings.candidates[-1]))
            i = int(np.argmax(first.map(str) != last.map(str)))
            if str(first[i]) == str(last[i]):  # the message needs a row on which two candidates differ
                first = spellings.candidates[1].astype(object)
                i = int(np.argmax(first.map(str) != last.map(str)))
            message = (
                f"The model does not record how column {name!r} was spelt in training: it may have had {last[i]!r} or "
                f"{'a blank' if pd.isna(first[i]) else repr(first[i])}. Name the column in the option `categorical` if "
                "it had the cells as they are written. Otherwise list its spellings in `categories`, or its words for "
                "a blank in `missing`."
            )
            yield ("column", name), Ambiguity(spellings.candidates, message * spellings.is_ambiguous)
        if self._is_bare_booster and not self.stated.rounds and (count := best_rounds(self.model)):
            message = (
                f"This XGBoost Booster has {self.model.num_boosted_rounds()} rounds, and was best after {count}. Its "
                "file does not say which it is used with. Set the option `rounds` to all or best."
            )
            yield "rounds", Ambiguity(["all", "best"], message)

    def _missing_ambiguity(self, reading: Reading) -> dict[Hashable, Ambiguity]:
        if self.stated.model_missing is not None or reading.ensemble.predictor.is_pipeline:
            return {}
        found: dict[float, Any] = {}
        for part in (part for part in xgboost_parts(reading.model) if np.isnan(missing_of(part))):
            try:
                trees = (reading.ensemble if part is reading.model else self._convert(part, reading.X)).trees
            except ValueError:  # a member of bagging, which gets only some of the columns
                trees = reading.ensemble.trees
            found |= possible_markers(trees, reading.table, self.threat)
        records_missing = self.is_pickled and not self._is_bare_booster
        if not (found := {value: name for value, name in found.items() if value == 0 or not records_missing}):
            return {}
        value = next(iter(found))
        sparse = ", as in a sparse matrix" * (value == 0)
        message = (
            f"An XGBoost model's file does not say which number stands for missing. Column {found[value]!r} suggests "
            f"that it may be {value:g}{sparse}, and the model would then answer otherwise. Set the option "
            "`model_missing` to that number, or to nan if it was trained on a dense table with blanks or none."
        )
        return {"missing": Ambiguity([np.nan, *found], message)}

    def _first_reading(self, ambiguities: Mapping[Hashable, Ambiguity]) -> tuple[dict[Hashable, int], Reading]:
        """The reading with each ambiguity's first candidate or, if the model refuses that, with each one's last."""
        chosen = dict.fromkeys(ambiguities, 0)
        try:
            return chosen, self._read(ambiguities, chosen)
        except ValueError:
            with suppress(ValueError):
                chosen = {key: len(ambiguity.candidates) - 1 for key, ambiguity in ambiguities.items()}
                return chosen, self._read(ambiguities, chosen)
            raise

    def _read(self, ambiguities: Mapping[Hashable, Ambiguity], chosen: Mapping[Hashable, int]) -> Reading:
        picked = {key: ambiguities[key].candidates[k] for key, k in chosen.items()}
        model = self._model_with(
            picked.get("rounds", self.stated.rounds), picked.get("missing", self.stated.model_missing)
        )
        X = self.columns.X.copy(deep=False)
        for name in self.columns.spellings:
            X[name] = picked["column", name]
        convert = partial(self._convert, model)

        def converted(X: pd.DataFrame) -> tuple[ImportedEnsemble, Table]:
            ensemble = convert(X)
            return ensemble, ensemble.read(X, also=self.threat.names)

        order_error = None
        if self.columns.unordered:
            orders, order_error = find_orders(X, self.columns.unordered, converted, self.columns.scores)
            for name, order in orders.items():
                X[name] = in_stated_order(X[name], order)
        return Reading(model, X, *converted(X), convert, order_error)

    def _convert(self, model: Any, X: pd.DataFrame) -> ImportedEnsemble:
        names, as_values = self.columns.model_names, self.tolerance is not None
        return import_renamed(model, X, names, self.cutoff, as_values, self.stated.output, self.stated.trust_code)

    def _model_with(self, rounds: str | None, missing: Any) -> Any:
        """A copy of an XGBoost model that uses these rounds and this number for missing. None changes nothing."""
        if rounds is None and missing is None:
            return self.model
        model = copy.deepcopy(self.model)
        if rounds:
            model = model[:count] if rounds == "best" and (count := best_rounds(model)) else model
            model.set_attr(best_iteration=None)
        for part in xgboost_parts(model) if missing is not None else ():
            set_missing(part, missing)
        return model


def resolve_categoricals(read: Callable[[Mapping[str, Any]], T], reading: Mapping[str, Any], has_scores: bool) -> T:
    """Call `read` with the table's options. If several sets of columns could be LightGBM's categoricals, try each.

    A set is accepted only if it alone reproduces the deployed scores.
    """
    try:
        return read(reading)
    except OpenCategories as ambiguity:
        found, given = [], reading.get("categorical", ())
        named = [given] if isinstance(given, str) else given
        for candidate in ambiguity.ways if has_scores else ():
            with suppress(ValueError):
                found.append(read({**reading, "categorical": [*named, *candidate]}))
        if len(found) != 1:
            raise
        return found[0]


def _differ(a: Reading, b: Reading) -> bool:
    """Whether some split of the model can tell two readings of a row apart, wherever the threat takes that row."""
    first, second = a.ensemble.trees, b.ensemble.trees
    fields = ["feature", "left", "right"]
    if not (np.array_equal(first.nodes[fields], second.nodes[fields]) and np.array_equal(first.value, second.value)):
        return True
    if first.formulas or second.formulas:
        read, is_made = a.ensemble.formula_columns, first.nodes["feature"] < LEAF
        if (
            content(first.formulas) != content(second.formulas)
            or not same(*(r.table.values[:, read] for r in (a, b))).all()
        ):
            return True
        if not (first.nodes[is_made] == second.nodes[is_made]).all():
            return True
    for j in np.unique(first.nodes["feature"][first.nodes["feature"] > LEAF]):
        at = first.nodes["feature"] == j
        pairs = pd.DataFrame({"a": a.table.values[:, j], "b": b.table.values[:, j]}).drop_duplicates().to_numpy()
        if a.table.columns[j].categories is b.table.columns[j].categories is None:
            pairs = pairs[~same(pairs[:, 0], pairs[:, 1])]
            if not np.array_equal(first.nodes["threshold"][at], second.nodes["threshold"][at]):
                return True
        if (
            sides(first.nodes[at], first.sets, pairs[:, :1]) != sides(second.nodes[at], second.sets, pairs[:, 1:])
        ).any():
            return True
    return False
