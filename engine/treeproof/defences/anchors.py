"""A resampler that carries a robust model's answers over to any other model."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from types import SimpleNamespace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.utils import InputTags, Tags, TargetTags, _safe_indexing, check_random_state
from sklearn.utils.multiclass import type_of_target

from treeproof._support.validation import require, require_count, warn
from treeproof.defences.base import DataclassEstimator, classes_of, own_table, read_rows
from treeproof.defences.hardened.fitting import cloned
from treeproof.defences.trainers import teacher_for, teachers_rows
from treeproof.exact.bounds.conflicts import without_conflicts
from treeproof.model.ensemble import positions
from treeproof.tables.table import Table
from treeproof.threats import Threat, check_threat
from treeproof.threats.moves.drawing import draw_moves
from treeproof.types import Labels, TableLike

MAX_NEW_VALUES = 200_000_000  # 1.6 GB for each copy


# imbalanced-learn adds these two fields to scikit-learn's tags. We do not depend on it, so they are repeated here.
@dataclass
class _InputTags(InputTags):
    dataframe: bool = True


@dataclass
class _SamplerTags(Tags):
    sampler_tags: Any = field(default_factory=lambda: SimpleNamespace(sample_indices=True))


@dataclass(eq=False, repr=False)
class ThreatAnchors(DataclassEstimator, OneToOneFeatureMixin, BaseEstimator):
    """Add anchors to each row: points on the edge of what the threat lets it reach, labelled by a robust teacher.

    A model that is fitted to the result copies the teacher wherever an attacker can go, and so takes on most of its
    robustness. It learns the teacher's answers, and not their probabilities. For those, use `HardenedClassifier`.

    Parameters
    ----------
    threat : Changes, Ball, Box or Rules
        Every anchor is one that it allows. A row that does not attack is copied, which keeps the mix of classes.
    n_anchors : int, default 10
        For each row.
    teacher : classifier, "auto" or None, default "auto"
        A clone of it is fitted to the rows, and then labels both them and their anchors. The default is
        `AdversarialTrainingClassifier` for rules on two classes, and otherwise `RobustBoostingClassifier` with the
        bounded loss. With None, rows are dropped until no two of different classes can reach one point, and each anchor
        has its row's label.
    random_state : int, RandomState or None
        Seeds the anchors and the default teacher.

    Attributes
    ----------
    teacher_ : classifier or None
        The fitted teacher.
    sample_indices_ : ndarray
        For each row of the result, the position in `X` of the row that it comes from.
    sampling_strategy_ : dict
        How many rows of the result each class has.

    Examples
    --------
    >>> from treeproof import Ball, defences
    >>> X, y = [[0], [3], [5], [9], [12]], ["no", "no", "yes", "yes", "yes"]
    >>> anchors = defences.ThreatAnchors(Ball(1), n_anchors=2, teacher=None, random_state=0)
    >>> X_more, y_more = anchors.fit_resample(X, y)  # 3 and 5 can both reach 4, so one of them goes
    >>> X_more[:4], anchors.sample_indices_
    ([[0], [3], [9], [12]], array([0, 1, 3, 4, 0, 0, 1, 1, 3, 3, 4, 4]))
    """

    threat: Threat
    n_anchors: int = 10
    _: KW_ONLY
    teacher: BaseEstimator | Literal["auto"] | None = "auto"
    random_state: int | np.random.RandomState | None = 0

    def fit(self, X: TableLike, y: Labels) -> Self:
        """Set the attributes, as `fit_resample` does.

        Parameters
        ----------
        X, y
            The rows and their labels.

        Returns
        -------
        self
        """
        self.fit_resample(X, y)
        return self

    def fit_resample(self, X: TableLike, y: Labels) -> tuple[TableLike, Labels]:
        """Fit the teacher, and add the anchors.

        Parameters
        ----------
        X, y
            The rows and their labels. A DataFrame may hold categories, text and missing values.

        Returns
        -------
        X, y
            The rows that are kept, and then each one's anchors. Both are of the kinds and dtypes that were given, with
            a fresh index.
        """
        self._check_parameters()
        is_one_hot = _is_one_hot(y)
        source, labels, _ = read_rows(self, X, np.asarray(y).argmax(axis=1) if is_one_hot else y)
        table = own_table(source)
        if (size := table.values.size * int(self.n_anchors)) > MAX_NEW_VALUES:
            raise ValueError(f"The anchors would be {size:,} values; the limit is {MAX_NEW_VALUES:,}. Lower n_anchors.")
        (classes, codes), seed = classes_of(labels), check_random_state(self.random_state).randint(2**31 - 1)
        self.threat.check(table)
        threat, attacks = self.threat.fixed_for(table), self.threat.attackers(classes, classes)[codes]

        kept, self.teacher_ = np.arange(len(table)), None
        if self.teacher is None:
            kept = np.flatnonzero(without_conflicts(table, threat, classes, codes))
        anchors = draw_moves(threat, table.take(kept), attacks[kept], self.n_anchors, np.random.default_rng(seed))
        rows = table.stacked([table.take(kept), anchors])
        answers = codes[rows.rows]
        if self.teacher is not None:
            is_ours = isinstance(self.teacher, str)
            teacher = teacher_for(threat, table, classes, "bounded", seed) if is_ours else cloned(self.teacher)
            given = teachers_rows if is_ours and np.isinf(table.values).any() else Table.to_native
            self.teacher_ = teacher.fit(given(table), labels)
            answers = positions(classes, np.ravel(teacher.predict(given(rows))))

        first_of_class = np.unique(codes, return_index=True)[1]
        if len(lost := np.setdiff1d(np.arange(len(classes)), answers)):
            self._warn_of(classes[lost])
            rows, answers = table.stacked([rows, table.take(first_of_class[lost])]), np.append(answers, lost)
        self.sample_indices_ = rows.rows
        self.sampling_strategy_ = dict(zip(classes.tolist(), np.bincount(answers).tolist(), strict=True))
        y = y if hasattr(y, "iloc") or isinstance(y, list) else np.asarray(y)
        return _like(X, rows.to_native()), _like(y, _safe_indexing(y, first_of_class[answers]))

    def _check_parameters(self) -> None:
        check_threat(self.threat)
        require_count(self.n_anchors, "n_anchors", least=0)
        is_teacher = hasattr(self.teacher, "predict") or self.teacher in (None, "auto")
        require(is_teacher, "The teacher is a classifier, 'auto' or None", self.teacher)

    def _warn_of(self, lost: np.ndarray) -> None:
        cause = "Pruning leaves no row of" if self.teacher is None else "The teacher never answers"
        warn(
            f"{cause} {', '.join(map(repr, lost.tolist()))}. One row of such a class is kept, so that the model knows "
            "it. To have a rare class answered, give a teacher with class_weight='balanced', or use HardenedClassifier."
        )

    def __sklearn_tags__(self) -> Tags:
        return _SamplerTags("sampler", TargetTags(required=True), input_tags=_InputTags(sparse=True, allow_nan=True))


def _is_one_hot(y: Any) -> bool:
    """Whether the labels are a column for each class, as imbalanced-learn's samplers take them."""
    if y is None or np.ndim(y) != 2 or np.shape(y)[1] == 1:
        return False
    if type_of_target(y) != "multilabel-indicator" or (np.sum(np.asarray(y), axis=1) != 1).any():
        raise ValueError("Each row needs one label. Multilabel and multioutput targets are not supported.")
    return True


def _like(given: Any, rows: Any) -> Any:
    """The new rows with a fresh index, or as a list if a list was given."""
    if isinstance(rows, pd.DataFrame | pd.Series):
        return rows.reset_index(drop=True)
    return np.asarray(rows).tolist() if isinstance(given, list) else rows
