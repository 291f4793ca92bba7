"""Settling what the files of a model and a table leave open, so that no verdict rests on a guess.

Each such fact is a question with a few answers. The user may have stated one. Otherwise the answers that the model
refuses are dropped, and so are those that do not reproduce the deployed model's scores, if the table has those. If
the model can tell two of the remaining ones apart, the audit stops and asks.
"""

import copy
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treeproof.audit.files.category_codes import find_orders, in_stated_order
from treeproof.audit.files.columns import Columns
from treeproof.audit.files.statements import Statements
from treeproof.audit.files.xgboost_missing import possible_markers, set_missing, xgboost_parts
from treeproof.importers.imported import ImportedEnsemble
from treeproof.importers.libraries.xgboost import best_rounds, missing_of
from treeproof.importers.registry import library_of
from treeproof.model.trees import LEAF, sides
from treeproof.tables.table import Table, same
from treeproof.threats import Threat

Convert = Callable[[Any, pd.DataFrame], ImportedEnsemble]
OR_SCORES = "Or name a column of the deployed model's own `scores`, which settles it."


class Reading(NamedTuple):
    """A model and a table under one answer to each question."""

    model: Any
    X: pd.DataFrame
    ensemble: ImportedEnsemble
    table: Table
    question: ValueError | None  # on the order of categories, if that is open under these answers


class Question(NamedTuple):
    answers: Sequence[Any]
    text: str  # empty if the first answer that the model takes is known to be right


@dataclass
class Settler:
    model: Any
    columns: Columns
    threat: Threat
    stated: Statements
    convert: Convert
    stores_missing: bool  # whether the model's file holds an XGBoost estimator's `missing`

    def settled(self) -> Reading:
        """The one reading that the evidence and the user's statements leave."""
        self._check_statements()
        questions = dict(self._questions())
        chosen, reading = self._first_reading(questions)
        questions |= self._missing_question(reading)
        chosen = {key: chosen.get(key, 0) for key in questions}
        scores = self.columns.scores

        def misfit(reading: Reading) -> float:
            return float(scores.misses(reading.ensemble, reading.table.values).sum()) if scores else 0.0

        def others(key: Hashable) -> Iterator[tuple[int, Reading]]:
            for k in (k for k in range(len(questions[key].answers)) if k != chosen[key]):
                with suppress(ValueError, TypeError):  # the model refuses that reading
                    yield k, self._read(questions, chosen | {key: k})

        is_improving = bool(questions)
        while is_improving:  # one answer at a time, towards the scores, and among equals towards the first
            is_improving = False
            for key in questions:
                for k, other in list(others(key)) if misfit(reading) or chosen[key] else ():
                    if (misfit(other), k) < (misfit(reading), chosen[key]):
                        chosen[key], reading, is_improving = k, other, True
        if misfit(reading):
            return reading  # which the check of the scores refuses
        for key, question in questions.items():
            if question.text and any(not misfit(other) and _differ(reading, other) for _, other in others(key)):
                raise ValueError(f"{question.text} {'The scores fit more than one reading.' if scores else OR_SCORES}")
        if reading.question:
            raise reading.question
        return reading

    def _check_statements(self) -> None:
        if self.stated.model_missing is not None and not xgboost_parts(self.model):
            raise ValueError("`model_missing` is for XGBoost, whose files do not store it. For blanks, see `missing`.")
        if self.stated.rounds and not self._is_bare:
            raise ValueError("`rounds` is for a bare XGBoost Booster. Any other model knows which rounds it uses.")

    @property
    def _is_bare(self) -> bool:
        return library_of(self.model) == "xgboost" and not hasattr(self.model, "get_booster")

    def _questions(self) -> Iterator[tuple[Hashable, Question]]:
        for name, spellings in self.columns.spellings.items():
            first, last = (cells.astype(object) for cells in (spellings.readings[0], spellings.readings[-1]))
            i = int(np.argmax(first.map(str) != last.map(str)))
            if str(first[i]) == str(last[i]):  # they differ only from a reading in between
                first = spellings.readings[1].astype(object)
                i = int(np.argmax(first.map(str) != last.map(str)))
            text = (
                f"The model does not record how column {name!r} was spelt in training: it may have had {last[i]!r} or "
                f"{'a blank' if pd.isna(first[i]) else repr(first[i])}. Name the column in the option `categorical` if "
                "it had the cells as they are written. Otherwise list its spellings in `categories`, or its words for "
                "a blank in `missing`."
            )
            yield ("column", name), Question(spellings.readings, text * spellings.is_open)
        if self._is_bare and not self.stated.rounds and (count := best_rounds(self.model)):
            text = (
                f"This XGBoost Booster has {self.model.num_boosted_rounds()} rounds, and was best after {count}. Its "
                "file does not say which it is used with. Set the option `rounds` to all or best."
            )
            yield "rounds", Question(["all", "best"], text)

    def _missing_question(self, reading: Reading) -> dict[Hashable, Question]:
        if self.stated.model_missing is not None or reading.ensemble.predictor.is_pipeline:
            return {}
        found: dict[float, Any] = {}
        for part in (part for part in xgboost_parts(reading.model) if np.isnan(missing_of(part))):
            try:
                trees = (reading.ensemble if part is reading.model else self.convert(part, reading.X)).trees
            except ValueError:  # a member of bagging, which gets only some of the columns
                trees = reading.ensemble.trees
            found |= possible_markers(trees, reading.table, self.threat)
        stores = self.stores_missing and not self._is_bare
        if not (found := {value: name for value, name in found.items() if value == 0 or not stores}):
            return {}
        value = next(iter(found))
        sparse = ", as in a sparse matrix" * (value == 0)
        text = (
            f"An XGBoost model's file does not say which number stands for missing. Column {found[value]!r} suggests "
            f"that it may be {value:g}{sparse}, and the model would then answer otherwise. Set the option "
            "`model_missing` to that number, or to nan if it was trained on a dense table with blanks or none."
        )
        return {"missing": Question([np.nan, *found], text)}

    def _first_reading(self, questions: Mapping[Hashable, Question]) -> tuple[dict[Hashable, int], Reading]:
        """Each question's first answer, or if the model refuses that, each one's last."""
        chosen = dict.fromkeys(questions, 0)
        try:
            return chosen, self._read(questions, chosen)
        except ValueError:
            with suppress(ValueError):
                chosen = {key: len(question.answers) - 1 for key, question in questions.items()}
                return chosen, self._read(questions, chosen)
            raise

    def _read(self, questions: Mapping[Hashable, Question], chosen: Mapping[Hashable, int]) -> Reading:
        answers = {key: questions[key].answers[k] for key, k in chosen.items()}
        model = self._model(
            answers.get("rounds", self.stated.rounds), answers.get("missing", self.stated.model_missing)
        )
        X = self.columns.X.copy(deep=False)
        for name in self.columns.spellings:
            X[name] = answers["column", name]

        def converted(X: pd.DataFrame) -> tuple[ImportedEnsemble, Table]:
            ensemble = self.convert(model, X)
            return ensemble, ensemble.read(X, also=self.threat.names)

        question = None
        if self.columns.unordered:
            orders, question = find_orders(X, self.columns.unordered, converted, self.columns.scores)
            for name, order in orders.items():
                X[name] = in_stated_order(X[name], order)
        return Reading(model, X, *converted(X), question)

    def _model(self, rounds: str | None, missing: Any) -> Any:
        if rounds is None and missing is None:
            return self.model
        model = copy.deepcopy(self.model)
        if rounds:
            model = model[:count] if rounds == "best" and (count := best_rounds(model)) else model
            model.set_attr(best_iteration=None)
        for part in xgboost_parts(model) if missing is not None else ():
            set_missing(part, missing)
        return model


def _differ(a: Reading, b: Reading) -> bool:
    """Whether some split of the model can tell two readings of a row apart, wherever the threat takes that row."""
    first, second = a.ensemble.trees, b.ensemble.trees
    fields = ["feature", "left", "right"]
    if not (np.array_equal(first.nodes[fields], second.nodes[fields]) and np.array_equal(first.value, second.value)):
        return True
    for j in np.unique(first.nodes["feature"][first.nodes["feature"] != LEAF]):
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
