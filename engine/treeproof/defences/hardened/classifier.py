"""A meta-estimator that refits a user's own estimator against a threat, in whichever way is best on held-out rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss
from sklearn.model_selection import PredefinedSplit
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from treeproof._support.validation import error_prefix, is_number, require, require_count, warn, without_threat_warnings
from treeproof.defences.base import MIN_HELD_OUT, DataclassEstimator, classes_of, own_table, read_rows
from treeproof.defences.hardened.fitting import Fitter, repeats
from treeproof.defences.hardened.splits import held_out_splits, trial_rows
from treeproof.defences.hardened.ways import taught_anchors, worst_case_rounds
from treeproof.errors import UnsupportedModelError
from treeproof.exact.questions.metrics import check_metric, score_answers
from treeproof.exact.questions.scorer import robust_scorer
from treeproof.exact.questions.verify import verify
from treeproof.importers.pipelines.steps import flatten
from treeproof.importers.prepare import as_ensemble, prepare, require_proof
from treeproof.importers.unfitted import check_verifiable
from treeproof.importers.wrappers import Delegating
from treeproof.tables.frames import SparseSource
from treeproof.tables.table import Table
from treeproof.threats import Threat, check_threat
from treeproof.threats.idle import idle_warnings
from treeproof.types import Labels, Model, TableLike

UNHARDENED, ANCHORS, WORST_CASES = "unhardened", "anchors", "worst cases"
RARE = 0.2  # of the weight, under which a class makes the default score one of ranking
FULL_ROUNDS = 2  # the last rounds of worst cases, which are fitted to all the rows
MEASURES = ["accuracy", "robust_accuracy", "balanced_accuracy", "robust_balanced_accuracy", "log_loss"]


def _estimator_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


@dataclass(eq=False, repr=False)
class HardenedClassifier(DataclassEstimator, Delegating, MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Refit your own tree classifier, with its own settings, so that it holds against a threat.

    It tries anchors that carry a robust teacher's probabilities, and rounds in which the model learns its own exact
    worst cases. The best of those and the unhardened model, on held-out rows, is then fitted to all the rows.

    Parameters
    ----------
    estimator : classifier
        Any that `verify` takes once it is fitted, with its Pipeline or its calibration. It is cloned.
    threat : Changes, Ball, Box or Rules
        What the attacker may do.
    scoring : str or callable, optional
        The name of one of `robust_scorer`'s metrics, which is then taken under attack, or any `scorer(model, X, y)`.
        The default is "balanced_accuracy". It is "roc_auc" if one of two classes has under a fifth of the weight, since
        such a model is seldom used at the cut-off of `predict`.
    n_rounds : int, default 16
        The most rounds of worst cases. The model is judged after these, and after a half and a quarter of them.
    validation_fraction, max_rows, max_splits
        The ways are compared on about `max_rows` random rows, or as many as hold 200 of a rare class, of which this
        share is held out. While a class has under 200 held-out rows, that is repeated with others, up to `max_splits`
        times in all.
    max_nodes, n_jobs, progress
        As in `verify`. A row that is undecided counts as lost, and adds the worst case that was found for it.
    trust_code : bool, default False
        As in `as_ensemble`.
    random_state : int, RandomState or None
        Seeds the split, the anchors and the teacher. The estimator keeps its own seed.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone. It holds nothing of this package, and can be deployed without it.
    results_ : DataFrame
        For each `way` that was tried, with its `rounds`: the `score`, whether it was `chosen`, and on the held-out rows
        its accuracy and balanced accuracy, clean and under attack, and its clean `log_loss`. Each is a mean over the
        splits.
    splits_ : list of tuple of ndarray
        The positions of the rows on which the ways were fitted, and of those on which they were judged.
    failures_ : dict
        The error of each way that failed, and was left out with a warning.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from treeproof import Changes, defences, verify
    >>> X, y = [[0, 0]] * 44 + [[1, 0]] * 3 + [[1, 1]] * 47, [0] * 44 + [1] * 50
    >>> threat = Changes({0: {"down": 1}}, labels=1)  # the first column gives the class away, and can be forged
    >>> plain = DecisionTreeClassifier(random_state=0).fit(X, y)
    >>> hardened = defences.HardenedClassifier(plain, threat).fit(X, y).estimator_
    >>> [int((verify(model, X, y, threat).verdict == "robust").sum()) for model in (plain, hardened)]
    [44, 91]
    """

    estimator: BaseEstimator
    threat: Threat
    scoring: str | Callable[[Model, TableLike, Labels], float] | None = None
    _: KW_ONLY
    n_rounds: int = 16
    validation_fraction: float = 0.25
    max_rows: int = 8000
    max_splits: int = 4
    max_nodes: int | None = 1000
    n_jobs: int | None = -1
    progress: bool | None = None
    trust_code: bool = False
    random_state: int | np.random.RandomState | None = 0

    def fit(self, X: TableLike, y: Labels, sample_weight: ArrayLike | None = None, **fit_params: object) -> Self:
        """Try each way, and fit the best to all the rows.

        Parameters
        ----------
        X, y
            The rows and their labels, as the estimator takes them, but not a sparse matrix.
        sample_weight : array-like, optional
            An estimator that takes no weights gets each row in proportion to its weight.
        **fit_params
            Go to every `fit` of the estimator as they are, so they cannot have an entry for each row.

        Returns
        -------
        self
        """
        self._check_parameters()
        fitter, rows, plain = self._start(X, y, sample_weight, fit_params)
        threat, self.failures_ = self.threat.fixed_for(fitter.table), dict[str, str]()
        splits = held_out_splits(fitter, rows, self.validation_fraction, self.max_rows, self.max_splits)
        model, results = plain, pd.DataFrame({"way": [UNHARDENED], "rounds": 0, "chosen": True})
        if splits:
            total, hidden = len(splits) * (self.n_rounds + 2), None if self.progress is None else not self.progress
            with tqdm(total=total, desc="Hardening", unit="fit", disable=hidden, leave=False) as bar:
                results = self._choice([row for split in splits for row in self._tried(fitter, threat, *split, bar)])
                way, rounds = results.loc[results["chosen"], ["way", "rounds"]].iloc[0]
                bar.total += rounds or 1
                with without_threat_warnings():
                    for _, model in self._models(way, rounds, fitter, rows, threat, plain):  # noqa: B007
                        bar.update()
        else:
            warn(
                f"The estimator is not hardened: two classes need {MIN_HELD_OUT} held-out rows each to judge the ways, "
                "and these rows are too few. ThreatAnchors needs none."
            )
        self.estimator_, self.classes_, self.splits_ = model, fitter.classes, splits
        self.results_ = results.reindex(columns=["way", "rounds", "score", "chosen", *MEASURES])
        return self

    def _start(self, X: Any, y: Labels, sample_weight: Any, fit_params: Any) -> tuple[Fitter, np.ndarray, Any]:
        """Fit the unhardened model to the rows that have weight. The table is then read as that model reads it."""
        source, labels, weight = read_rows(self, X, y, sample_weight)
        if isinstance(source, SparseSource):
            raise TypeError("HardenedClassifier takes dense data. For a sparse matrix, use ThreatAnchors.")
        rows, seed = np.flatnonzero(weight), check_random_state(self.random_state).randint(2**31 - 1)
        classes, codes = classes_of(labels[rows])[0], np.zeros(len(labels), np.int64)
        codes[rows] = np.searchsorted(classes, labels[rows])
        self.threat.attackers(classes, classes)  # a misspelt label is refused before the fit
        for name, value in fit_params.items():
            if pd.api.types.is_list_like(value) and len(value) == len(labels):
                raise ValueError(
                    f"The argument {name} has an entry for each row, but each fit gets other rows. Give weights as "
                    "sample_weight."
                )
        table = own_table(source)
        fitter = Fitter(self.estimator, table, classes, codes, weight, self._given, fit_params, seed)
        plain = fitter.fit(fitter.real(rows))
        ensemble, table, _ = prepare(self._read(plain, source.X), source, None, self.threat)
        require_proof(ensemble, "HardenedClassifier, which takes `trust_code` too,")
        attackers = rows[self.threat.attackers(classes, classes)[codes[rows]]]
        attackers = np.random.default_rng(seed).permutation(attackers)[: self.max_rows]
        for warning in idle_warnings(ensemble, table.take(attackers), self.threat.fixed_for(table), np.inf):
            warn(warning)
        return replace(fitter, table=table), rows, plain

    def _tried(self, fitter: Fitter, threat: Threat, train: np.ndarray, held: np.ndarray, bar: tqdm) -> Iterator[dict]:
        """Fit each way to one split's training rows, and measure its models on the held-out ones."""
        if np.ptp(fitter.weight[held]):  # a scorer takes no weights
            held = held[repeats(fitter.weight[held], np.random.default_rng(fitter.seed))]
        with error_prefix(f"The estimator cannot be fitted to {len(train):,} of the rows, as it is to be judged:"):
            plain = fitter.fit(fitter.real(train))
        with without_threat_warnings():
            unhardened = self._measured(plain, fitter, held, threat)
        yield {"way": UNHARDENED, "rounds": 0, **unhardened}
        bar.update()
        judged = {self.n_rounds, self.n_rounds // 2, self.n_rounds // 4}
        for way in (ANCHORS, WORST_CASES):
            found = []
            try:
                with without_threat_warnings():
                    for rounds, model in self._models(way, self.n_rounds, fitter, train, threat, plain):
                        if way == ANCHORS or rounds in judged:
                            found.append({"way": way, "rounds": rounds, **self._measured(model, fitter, held, threat)})
                        bar.update()
            except (ValueError, ImportError) as error:  # such as a limit of the teacher's, which leaves the other way
                self.failures_[way] = str(error)
                warn(f"Hardening by {way} failed, and is left out: {error}")
            yield from found

    def _choice(self, tried: list[dict]) -> pd.DataFrame:
        """The means over the splits, for the models that every split has, with the best marked as `chosen`."""
        by_model = pd.DataFrame(tried).groupby(["way", "rounds"], sort=False)
        results = by_model.mean()[by_model.size() == by_model.size().max()].reset_index()
        if results["score"].isna().all():
            raise ValueError("`scoring` gave no number for any model on the held-out rows.")
        best = results["score"].idxmax()  # a tie goes to the first, which is the least changed
        if results["is_constant"][best] == 1 > results["is_constant"][0]:
            warn(
                "The hardened model's `predict` gives every held-out row one answer. For a rare class, choose a "
                "cut-off on its probabilities. Otherwise the threat may be too strong for these columns."
            )
        return results.assign(chosen=results.index == best)

    def _models(
        self, way: str, n_rounds: int, fitter: Fitter, rows: np.ndarray, threat: Threat, plain: Any
    ) -> Iterator[tuple[int, Any]]:
        """Each model that a way fits to these rows, with its rounds so far. `plain` is their unhardened model."""
        if way != WORST_CASES:
            yield 0, fitter.fit(taught_anchors(fitter, rows, threat)) if way == ANCHORS else plain
            return
        # Most rounds only gather worst cases, for which a sample of a large table serves.
        sample = trial_rows(fitter, rows, self.max_rows)
        rounds = (sample if number < n_rounds - FULL_ROUNDS else rows for number in range(n_rounds))
        read = partial(self._read, X=fitter.table.source.X)
        yield from enumerate(worst_case_rounds(fitter, rounds, threat, plain, read, self._effort), 1)

    def _measured(self, model: Any, fitter: Fitter, held: np.ndarray, threat: Threat) -> dict[str, float]:
        table, truth = fitter.table.take(held), fitter.y[held]
        X, y, given = table.to_native(), fitter.classes[truth], self._given(table)
        verdict = verify(self._read(model, X), X, y, threat, **self._effort).verdict
        found: dict[str, float] = {"is_constant": len(np.unique(model.predict(given))) == 1}
        for metric in ("accuracy", "balanced_accuracy"):
            found[metric] = score_answers(metric, truth, verdict != "misclassified", 1)
            found[f"robust_{metric}"] = score_answers(metric, truth, verdict == "robust", 1)
        if hasattr(model, "predict_proba") and (proba := model.predict_proba(given)).ndim == 2:
            proba = proba.astype(float) / proba.astype(float).sum(axis=1, keepdims=True)
            found["log_loss"] = log_loss(truth, proba, labels=np.arange(len(fitter.classes)))
        if callable(self.scoring):
            return found | {"score": self.scoring(model, X, y)}
        totals = np.bincount(fitter.y, fitter.weight)
        is_rare = len(totals) == 2 and totals.min() < RARE * totals.sum() and "log_loss" in found
        metric = self.scoring or ("roc_auc" if is_rare else "balanced_accuracy")
        if f"robust_{metric}" in found:
            return found | {"score": found[f"robust_{metric}"]}
        scorer = robust_scorer(threat, metric, max_nodes=self.max_nodes)
        return found | {"score": scorer(self._read(model, X), X, y)}

    # An audit overrides the next two, since its table may have other names and dtypes than the model takes.

    def _given(self, table: Table) -> Any:
        """The table that the estimator takes for these rows."""
        return table.to_native()

    def _read(self, model: Any, X: Any) -> Any:
        """A fitted clone, as a model that `verify` takes with tables like `X`."""
        return as_ensemble(model, X, trust_code=True) if self.trust_code else model

    @property
    def _effort(self) -> dict[str, Any]:
        return {"timeout": None, "max_nodes": self.max_nodes, "n_jobs": self.n_jobs, "progress": False}

    def _check_parameters(self) -> None:
        check_threat(self.threat)
        check_verifiable(self.estimator, self.trust_code)
        if "Regressor" in (name := type(flatten(self.estimator)[-1]).__name__):
            raise UnsupportedModelError(f"Only a classifier can be hardened, and {name} is none.")
        parts = (self.estimator, *self.estimator.get_params().values())
        if any(isinstance(part, FrozenEstimator) and hasattr(part, "predict") for part in parts):
            raise ValueError("The estimator holds a frozen model, which cannot be refitted. Pass it unfrozen.")
        folds = [getattr(part, "cv", None) for part in parts]
        if any(pd.api.types.is_list_like(cv) or isinstance(cv, PredefinedSplit) for cv in folds):
            raise ValueError(
                "The estimator's cv lists rows, but each fit gets other rows. Give a number or a splitter."
            )
        if not callable(self.scoring):
            check_metric(self.scoring, None)
        require_count(self.n_rounds, "n_rounds", least=0)
        require_count(self.max_rows, "max_rows", least=1)
        require_count(self.max_splits, "max_splits", least=1)
        share = self.validation_fraction
        require(is_number(share) and 0 < share < 1, "validation_fraction is a share between 0 and 1", share)

    def predict(self, X: TableLike) -> np.ndarray:
        """Ask `estimator_` for each row's class.

        Parameters
        ----------
        X : table
            As the estimator takes it.

        Returns
        -------
        ndarray of shape (rows,)
        """
        check_is_fitted(self, "estimator_")
        return np.ravel(self.estimator_.predict(X))

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: TableLike) -> np.ndarray:
        """Ask `estimator_` for each row's probabilities, in the order of `classes_`.

        Parameters
        ----------
        X : table
            As in `predict`.

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        check_is_fitted(self, "estimator_")
        return self.estimator_.predict_proba(X)

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, X: TableLike) -> np.ndarray:
        """Ask `estimator_` for each row's margin.

        Parameters
        ----------
        X : table
            As in `predict`.

        Returns
        -------
        ndarray
        """
        check_is_fitted(self, "estimator_")
        return self.estimator_.decision_function(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags.allow_nan = get_tags(self.estimator).input_tags.allow_nan
        return tags
