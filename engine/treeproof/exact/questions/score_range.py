"""The least and the greatest probability, or prediction, that each row can reach within a threat."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp

from treeproof.exact.driver.blocks import attacking_rows, search_blocks
from treeproof.exact.driver.maximising import maximise
from treeproof.exact.driver.reasons import ProofResult
from treeproof.exact.driver.tasks import new_tasks
from treeproof.exact.kernel.layout import LOWER_ODDS, RAISE_ODDS, ROBUST, UNKNOWN, index_of
from treeproof.exact.questions.outcomes import link_of
from treeproof.importers.prepare import labels_of, original_proba, position_of, prepare_rows
from treeproof.model.cutoffs import binary_proba, with_one_output, with_one_score
from treeproof.model.ensemble import Ensemble, per_ensemble
from treeproof.model.trees import (
    LOGISTIC,
    MEAN,
    ONE_SCORE,
    ONE_VS_ALL,
    SHARE,
    SOFTMAX,
    VALUE,
    differ_by_rounding,
    require_probabilities,
)
from treeproof.tables.differences import RowSnapshot, describe_changes
from treeproof.tables.table import Table
from treeproof.threats import Threat
from treeproof.types import Cutoff, Labels, Model, TableLike

MARGIN = 1e-6  # on a bound without a witness: more than the rounding of any library's link


@dataclass(frozen=True, repr=False, eq=False)
class ScoreRange(ProofResult):
    """What `score_range` found for each row.

    Attributes
    ----------
    lower, upper : ndarray
        No change within the threat takes the probability, or the prediction, outside these.
    lower_examples, upper_examples : table
        Shaped and typed like X: the least and the most probable point that was found for each row.
    exact : ndarray of bool
        Whether both ends are proved to be reached. The model then gives `lower` and `upper` to the examples.
    reason : ndarray of str
        Why a row is not exact, or an empty string if it is.
    """

    lower: np.ndarray
    upper: np.ndarray
    lower_examples: Any
    upper_examples: Any
    exact: np.ndarray
    _rows: tuple[RowSnapshot, RowSnapshot, RowSnapshot] = field(kw_only=True)  # as they are, and at each end

    def to_frame(self) -> pd.DataFrame:
        """Lay the result out for reading.

        Returns
        -------
        DataFrame
            For each row of X: `lower`, `upper`, `exact`, and in words the `lower_changes` and the `upper_changes`.
            If some row is not exact, the last column is `reason`.
        """
        before, least, most = self._rows
        words = {"lower_changes": describe_changes(before, least), "upper_changes": describe_changes(before, most)}
        ends = {"lower": self.lower, "upper": self.upper, "exact": self.exact}
        return self._with_reasons(pd.DataFrame(ends | words, before.frame.index))

    def _summary(self) -> str:
        return f"{self.exact.sum()} of {len(self.exact)} rows exact"

    def _table(self) -> pd.DataFrame:
        return self.to_frame()


def score_range(
    model: Model,
    X: TableLike,
    threat: Threat,
    y: Labels | None = None,
    cutoff: Cutoff | None = None,
    *,
    label: Hashable | None = None,
    timeout: float | None = 10,
    max_nodes: int | None = None,
    n_jobs: int | None = -1,
    progress: bool | None = None,
) -> ScoreRange:
    """Prove how low and how high each row can take a probability or a prediction, with a witness for each end.

    Parameters
    ----------
    model, X, threat
        As in `verify`.
    y : array-like, optional
        The true labels. If the threat has `labels`, only the rows of those classes move.
    cutoff : float or mapping, optional
        As in `verify`. Without `y`, the threat's `labels` refer to the model's answers at this cut-off. With neither,
        every row moves.
    label : label, optional
        The class whose probability is bounded. The default is the second of the model's classes. A regressor has
        none, and its prediction is bounded. So is the margin of a bare booster with a custom objective.
    timeout, max_nodes, n_jobs, progress
        As in `verify`. The limits hold for each end of each row.

    Returns
    -------
    ScoreRange
        The bounds `lower` and `upper`, which are sound even at a limit, the witnesses in `lower_examples` and
        `upper_examples`, and `to_frame()`.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from treeproof import Ball, score_range
    >>> model = DecisionTreeClassifier().fit([[0], [4], [4], [8]], ["no", "no", "yes", "yes"])  # it splits at 2 and 6
    >>> span = score_range(model, [[0], [4], [8]], Ball(2))
    >>> span.lower.tolist(), span.upper.tolist(), span.lower_examples.tolist()
    ([0.0, 0.0, 0.5], [0.0, 0.5, 1.0], [[0], [2], [6]])
    """
    ensemble, table = prepare_rows(model, X, threat, cutoff=cutoff, as_values=label is None and cutoff is None)
    k, attacking = position_of(ensemble, label, "label"), np.ones(len(table), bool)
    if y is not None or cutoff is not None:
        own = labels_of(ensemble, table, None if y is None else np.asarray(y))
        attacking = attacking if threat.labels is None else attacking_rows(ensemble, threat, own)
    effort: dict[str, Any] = {"timeout": timeout, "max_nodes": max_nodes, "n_jobs": n_jobs, "progress": progress}
    least, most = (
        furthest(ensemble, table, threat, 1 if k is None else k, way, attacking, warns=way > 0, **effort)
        for way in (-1, 1)
    )
    reason = np.where(most.reason == "", least.reason, most.reason)
    rows = RowSnapshot.of(table), RowSnapshot.of(least.table), RowSnapshot.of(most.table)
    examples = least.table.to_native(), most.table.to_native()
    return ScoreRange(least.bound, most.bound, *examples, reason == "", _rows=rows, _reason=reason)


class End(NamedTuple):
    """One end of each row's range."""

    bound: np.ndarray  # no change within the threat goes past it
    reached: np.ndarray  # what the user's model gives the rows of `table`
    table: Table  # the furthest point that was found for each row
    reason: np.ndarray  # why the two differ


def furthest(
    ensemble: Ensemble,
    table: Table,
    threat: Threat,
    k: int,
    way: int,
    attacking: np.ndarray,
    *,
    timeout: float | None,
    max_nodes: int | None,
    n_jobs: int | None,
    progress: bool | None = False,
    warns: bool = False,
) -> End:
    """How far up (`way` = 1) or down (-1) the attacking rows can take the probability of class `k`."""
    require_probabilities(ensemble.trees)
    score = _score_of(ensemble, k)
    tasks, search = score.tasks(score.at(table, way), way, timeout, max_nodes), partial(maximise, score.ensemble)
    found = search_blocks(
        ensemble, table, threat, tasks, attacking, search, n_jobs=n_jobs, progress=progress, warns=warns
    )
    bound = reached = original_proba(ensemble, found.table)[:, k]
    is_exact = ~attacking | ((tasks["answer"] == ROBUST) & found.is_allowed)
    if ensemble.trees.head is not None:
        # The search has ruled out all that lies beyond the far end of its best point's range of error. That range
        # can be wide, as where calibrated probabilities that are all nearly 0 are divided by their sum.
        at_best = way * score.sign * score.ensemble.scores(found.table.values)[:, 1]
        is_exact &= ~attacking | differ_by_rounding(ensemble.trees, at_best, tasks["bound"])
    if not is_exact.all():
        bound = score.proba(tasks["bound"], way)
        bound[~found.proves] = way * np.inf
        bound += way * MARGIN * np.maximum(1, abs(bound))
        if ensemble.trees.link != VALUE:
            bound = bound.clip(min(0, reached.min()), max(1, reached.max()))
        bound = np.where(is_exact, reached, bound)
    return End(bound, reached, found.table, found.why_open(~is_exact, tasks, tasks["answer"] == UNKNOWN))


class _Score:
    """What the search raises and lowers in place of class k's probability, which is a monotone function of it.

    Under a softmax that is the class's log-odds. Otherwise it is one sum of leaves: score 1 of `ensemble`.
    """

    def __init__(self, model: Ensemble, k: int) -> None:
        trees, self.k, self.link, self.sign = model.trees, k, link_of(model), 1
        if trees.link == SOFTMAX and len(trees.base) == trees.value.shape[1] == 2 and _are_opposite(trees.value):
            trees = with_one_score(trees)
        if trees.head is not None and trees.link == MEAN:
            trees, k = with_one_output(trees, k), 1
        if trees.link in ONE_SCORE:
            trees, self.sign = trees._replace(base=np.append(0.0, trees.base[1:])), 1 if k else -1
        elif trees.link in (MEAN, ONE_VS_ALL):
            place = k - np.repeat(trees.output, np.diff(trees.roots, append=len(trees.nodes)))
            is_k = place[:, None] == np.arange(trees.value.shape[1])
            one = {"value": (trees.value * is_k).sum(axis=1, keepdims=True), "output": np.ones_like(trees.output)}
            trees = trees._replace(
                **one, base=np.array([0.0, trees.base[k]]), link=SHARE if trees.link == MEAN else LOGISTIC
            )
            self.link = None
        else:  # no library's softmax is followed to the last bit, so neither are its sums
            trees = trees._replace(float32=False, tie_tolerance=(0.0, 0.0))
        self.ensemble = Ensemble(trees, model.columns, np.arange(trees.n_scores), model.named)
        self.is_softmax = trees.link == SOFTMAX
        index_of(self.ensemble)

    def at(self, table: Table, way: int) -> np.ndarray:
        trees, scores = self.ensemble.trees, self.ensemble.extreme_scores(table.values, way * self.sign)
        if not self.is_softmax:
            return self.sign * scores[:, 1]
        scores = scores * (trees.slope / trees.divisor)
        return np.asarray(scores[:, self.k] - logsumexp(np.delete(scores, self.k, axis=1), axis=1))

    def tasks(self, at_rows: np.ndarray, way: int, timeout: float | None, max_nodes: int | None) -> np.ndarray:
        """Tasks that take the probability up (`way` = 1) or down (-1), from the scores at the rows."""
        tasks = new_tasks(np.full(len(at_rows), way * self.sign < 0), timeout, max_nodes)
        if self.is_softmax:
            tasks["aim"], tasks["target"], tasks["own"] = RAISE_ODDS if way > 0 else LOWER_ODDS, self.k, self.k == 0
        tasks["maximises"], tasks["lead"], tasks["bound"] = True, way * at_rows, np.inf
        return tasks

    def proba(self, lead: np.ndarray, way: int) -> np.ndarray:
        """The probability where one of those tasks has this lead."""
        if self.is_softmax:
            return np.asarray(expit(way * lead))
        with np.errstate(over="ignore"):
            both = binary_proba(self.ensemble.trees, self.link, (way * self.sign * lead).clip(-1e30, 1e30))
        return both[:, int(self.sign > 0)].astype(np.float64)


_score_of = per_ensemble(_Score)


def _are_opposite(value: np.ndarray) -> bool:
    return bool((value[:, 0] == -value[:, 1]).all())
