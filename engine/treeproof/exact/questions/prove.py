"""Claims about every possible input: monotone in a column, blind to some, equal to another model, or stable."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from treeproof.exact.pairs.claims import Claim
from treeproof.exact.pairs.comparison import Comparison
from treeproof.exact.pairs.curves import curve_through
from treeproof.exact.pairs.plain import ShownPair, plain_pair
from treeproof.exact.pairs.scores import Score, common_kind
from treeproof.exact.pairs.search import PairSearch
from treeproof.exact.pairs.wording import Wording
from treeproof.exact.questions.proof import Proof
from treeproof.importers.domains import Subject, read_for_domain
from treeproof.importers.prepare import position_of
from treeproof.threats import Threat
from treeproof.threats.domains.domain import Domain
from treeproof.threats.domains.region import Region
from treeproof.types import Model, TableLike

DECIDING_SHARE = 0.7  # of the limits, for the verdict. What that leaves goes to the bounds.


def prove(
    model: Model,
    domain: Domain | TableLike,
    *,
    monotone: Mapping[Hashable, int] | None = None,
    ignores: Sequence[Hashable] | None = None,
    matches: Model | None = None,
    stable: Threat | None = None,
    tolerance: float = 0.0,
    between: tuple[float, float] | None = None,
    direction: int | None = None,
    label: Hashable | None = None,
    timeout: float | None = 10,
    max_nodes: int | None = None,
) -> Proof:
    """Prove one property of a model for every row of a domain, or find a pair of rows that breaks it.

    A violation is measured in the model's raw score: a booster's margin, any other classifier's probability, or a
    regressor's prediction. docs/proofs.md has the details.

    Parameters
    ----------
    model : classifier or regressor
        As in `verify`.
    domain : Domain or table
        Every row that could occur. A table stands for `Domain(table)`.
    monotone : mapping, optional
        For each column, 1 if the score never falls as that column rises, or -1 if it never rises.
    ignores : list, optional
        Columns that never change the score, alone or together. Other columns may still stand in for them.
    matches : classifier or regressor, optional
        Another model, which gives every row the same score.
    stable : Changes, Ball, Box or Rules, optional
        A threat, none of whose moves from one row of the domain to another changes the score. Every row may move,
        whatever the threat's `labels`.
    tolerance : float, default 0
        The largest violation that is allowed.
    between : pair of floats, optional
        A pair of rows counts only if one has at most the first of these probabilities, or predictions, and the other
        at least the second. With the same cut-off twice, that asks whether an answer can change.
    direction : {1, -1}, optional
        For `stable`: only moves that raise the score count, or only those that lower it.
    label : label, optional
        The class whose score is meant. By default that is the second class, and with more than two classes, every
        class, unless the property has a direction.
    timeout : float or None, default 10
        The seconds that the search may take in all. It goes on after a verdict, to find the largest violation.
    max_nodes : int, optional
        A limit on the search that gives the same result on any machine, if `timeout` is None.

    Returns
    -------
    Proof
        The `verdict`, a `pair` of rows if it fails, and the bounds `lower` and `upper` on the largest violation.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from treeproof import prove
    >>> X = pd.DataFrame({"income": [10, 20, 30, 40], "age": [30, 50, 30, 50]})
    >>> model = DecisionTreeClassifier(random_state=0).fit(X, ["no", "yes", "yes", "yes"])
    >>> prove(model, X, monotone={"income": 1}).verdict
    'holds'
    >>> proof = prove(model, X, monotone={"income": -1})
    >>> proof.verdict, proof.lower, proof.pair.to_numpy().tolist()
    ('fails', 1.0, [[10, 30], [16, 30]])
    """
    properties = {"monotone": monotone, "ignores": ignores, "matches": matches, "stable": stable}
    claim, models = Claim.read(properties, tolerance, between, direction), [model]
    domain, as_values = domain if isinstance(domain, Domain) else Domain(domain), label is None and between is None
    claim = claim._replace(threat=claim.threat.with_derived(domain.derived))
    models += [] if matches is None else [matches]
    subjects, region = read_for_domain(models, domain, claim.threat, list(claim.columns), as_values)
    search = PairSearch(_comparisons(claim, subjects, region, label), claim.demand, timeout, max_nodes)
    search.try_rows(region.table.take(np.flatnonzero(region.contains(region.table.values))))
    search.decide(share=DECIDING_SHARE if between is None else 1)
    search.bound(share=1 if between is None else 0)  # with no share of the limits, it still has its first bound
    return _proof(claim, search, subjects)


def _comparisons(claim: Claim, subjects: Sequence[Subject], region: Region, label: Hashable | None) -> list[Comparison]:
    """One for each class that is meant and each kind of pair."""
    kind, relations, found = common_kind(subjects, claim, label is not None), claim.relations(region), []
    classes = [subject.ensemble.classes_.tolist() for subject in subjects]
    is_about_all = label is None and len(classes[0]) > 2 and not claim.is_one_sided
    meant = position_of(subjects[0].ensemble, label, "label")
    for k in range(len(classes[0])) if is_about_all else [1 if meant is None else meant]:
        places = [own.index(classes[0][k]) if own else k for own in classes]
        scores = [Score(subject, region, place, kind) for subject, place in zip(subjects, places, strict=True)]
        found += [Comparison(scores[0], scores[-1], relation, signs) for relation, signs in relations]
    relations[0][0].warn_if_idle([comparison.layout.steps for comparison in found])
    return found


def _proof(claim: Claim, search: PairSearch, subjects: Sequence[Subject]) -> Proof:
    demand, comparisons = claim.demand, [side.comparison for side in search.sides]
    assumption = next(filter(None, (subject.assumption for subject in subjects)), "")
    holds, lower, upper = search.holds and not assumption, search.lower, np.inf if assumption else search.upper
    comparison, pair, row = comparisons[0], np.repeat(comparisons[0].rows.values[:1], 2, axis=0), 0
    if search.best and search.fails:
        comparison, (pair, row) = search.best.side.comparison, plain_pair(search.best, demand)
        lower = float(comparison.judge(pair[:, None], search.best.side.sign, demand, asks_model=True)[0][0])
    is_exact = any(each.is_rounding(lower, upper) for each in comparisons)
    if holds or is_exact:
        for subject in subjects:
            subject.check_every_split()
    pairs = [(comparison, comparison.as_table(pair, row))] * search.fails
    if real := search.real:
        pairs.append((real.side.comparison, real.side.comparison.as_table(*plain_pair(real, demand))))
    given = [*(rows.to_native() for _, rows in pairs), None, None]
    is_complete = (holds or search.fails) and (is_exact or demand.band is not None)
    return Proof(
        verdict="fails" if search.fails else "holds" if holds else "unknown",
        pair=given[0],
        lower=lower,
        upper=max(lower, upper),
        exact=is_exact,
        reason="" if is_complete else assumption or search.reason,
        real_pair=given[1],
        touched=search.n_touched / search.n_tried if search.n_tried else np.nan,
        n_rows=search.n_tried,
        _wording=Wording.of(claim, [each.first for each in comparisons], comparison, search.fails),
        _pairs=tuple(ShownPair.of(*each) for each in pairs),
        _curve=curve_through(comparison, pair, demand.band),
    )
