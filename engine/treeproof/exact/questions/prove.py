"""Claims about every possible input: monotone in a column, blind to some, equal to another model, or stable."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from treeproof._support.validation import as_tuple, error_prefix, is_finite, is_non_negative, require
from treeproof.exact.pairs.comparison import Comparison, Demand
from treeproof.exact.pairs.curves import curve_through
from treeproof.exact.pairs.plain import plain_pair
from treeproof.exact.pairs.scores import MARGIN, PREDICTION, PROBABILITY, Score, kind_of, rate_of
from treeproof.exact.pairs.search import Found, PairSearch
from treeproof.exact.questions.proof import Proof, Wording
from treeproof.importers.domains import Subject, read_for_domain
from treeproof.importers.prepare import position_of
from treeproof.model.trees import differ_by_rounding
from treeproof.tables.differences import RowSnapshot
from treeproof.threats import Changes, Threat, check_threat
from treeproof.threats.changes.formulas import find_column
from treeproof.threats.domains.domain import Domain
from treeproof.threats.domains.region import Region
from treeproof.threats.domains.relations import Relation, Rising, Threatened
from treeproof.types import Model, TableLike

PROPERTIES = "monotone", "ignores", "matches", "stable"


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
    stated = dict(zip(PROPERTIES, (monotone, ignores, matches, stable), strict=True))
    if len(given := [name for name, value in stated.items() if value is not None]) != 1:
        raise TypeError(f"prove takes one of {', '.join(stated)}, and was given {' and '.join(given) or 'none'}.")
    demand, varied = read_demand(tolerance, between), varied_columns(monotone, ignores)
    require(
        direction in ((None,) if stable is None else (None, 1, -1)), "direction is 1 or -1, for `stable`", direction
    )
    check_threat(threat := Changes({}) if stable is None else stable)
    domain, models = (
        domain if isinstance(domain, Domain) else Domain(domain),
        [model] if matches is None else [model, matches],
    )
    is_one_sided = monotone is not None or direction is not None
    subjects, region = read_for_domain(models, domain, threat, varied, as_values=label is None and between is None)
    kind, classes = (
        _kind(subjects, demand, is_one_sided or label is not None),
        subjects[0].ensemble.classes_.tolist(),
    )
    k = position_of(subjects[0].ensemble, label, "label")
    meant = [k] if k is not None else range(len(classes)) if len(classes) > 2 and not is_one_sided else [1]
    if monotone is not None:
        relations = [(_rising(region, name), [way]) for name, way in monotone.items()]
    elif stable is not None:
        relations = [(_threatened(region, stable), [1, -1] if direction is None else [-int(direction)])]
    else:
        relations = [(_free(region, varied), [1] if varied else [1, -1])]
    comparisons = []
    for k in meant:
        places = [s.ensemble.classes_.tolist().index(classes[k]) if classes else k for s in subjects]
        scores = [Score(subject, region, place, kind) for subject, place in zip(subjects, places, strict=True)]
        comparisons += [Comparison(scores[0], scores[-1], relation, signs) for relation, signs in relations]
    if isinstance(relation := relations[0][0], Threatened):
        relation.warn_if_idle([comparison.layout.steps for comparison in comparisons])

    search, is_real = PairSearch(comparisons, demand, timeout, max_nodes), region.contains(region.table.values)
    n_rows = search.try_rows(region.table.take(np.flatnonzero(is_real))) if is_real.any() else 0
    search.decide(share=1 if between else 0.7)
    search.bound(share=0 if between else 1)
    wording = Wording.of(given[0], varied, monotone, kind, [classes[k] for k in meant if classes], demand, direction)
    return _proof(search, subjects, n_rows, wording)


def read_demand(tolerance: float, between: Sequence[float] | None) -> Demand:
    require(is_non_negative(tolerance) and is_finite(tolerance), "The tolerance is a number of at least 0", tolerance)
    if between is None:
        return Demand(float(tolerance), None)
    ends = as_tuple(between) or ()
    require(len(ends) == 2 and all(map(is_finite, ends)) and ends[0] <= ends[1], "between is (low, high)", between)
    return Demand(float(tolerance), (float(ends[0]), float(ends[1])))


def varied_columns(monotone: Mapping[Hashable, int] | None, ignores: Sequence[Hashable] | None) -> list[Hashable]:
    """The columns that either property names. One name may stand for a list of one."""
    if monotone is not None:
        is_valid = isinstance(monotone, Mapping) and all(is_finite(way) and abs(way) == 1 for way in monotone.values())
        require(is_valid and monotone, "monotone maps one or more columns to 1 or -1", monotone)
        return list(monotone)
    names = (ignores,) if isinstance(ignores, str | int) else as_tuple(ignores)
    require(ignores is None or names, "ignores lists one or more columns", ignores)
    return list(dict.fromkeys(names or ()))


def _kind(subjects: Sequence[Subject], demand: Demand, is_about_one_class: bool) -> str:
    """What the violation is measured in. The probability serves where the margins do not say what is asked."""
    kinds, rates = {kind_of(subject) for subject in subjects}, {rate_of(subject) for subject in subjects}
    first, second = (subject.ensemble.classes_.tolist() for subject in (subjects[0], subjects[-1]))
    if len(first) != len(second) or any(label not in second for label in first):
        told = (f"has the classes {classes}" if classes else "is a regressor" for classes in (first, second))
        raise ValueError("The model {}, and the one that it should match {}.".format(*told))
    if demand.band and kinds != {PREDICTION}:
        require(0 <= demand.band[0] <= demand.band[1] <= 1, "between has two probabilities", demand.band)
    is_unclear = len(rates) > 1 or (rates == {None} and (demand.band or (is_about_one_class and len(first) > 2)))
    return PROBABILITY if len(kinds) > 1 or (kinds == {MARGIN} and is_unclear) else kinds.pop()


def _varied(region: Region, name: Hashable) -> int:
    with error_prefix("In the property,"):
        j = find_column(region.table, name)
    if j in region.derived:
        raise ValueError(f"Column {name!r} is derived, and cannot change alone. Name the columns that it follows from.")
    return j


def _with_room(region: Region, j: int) -> Region:
    """A column with one value would make any claim about it true."""
    if region.spans[j].size(region.table.grid[j]) < 2:
        raise ValueError(
            f"Column {region.table.names[j]!r} has only one value to compare in the domain, so there is no pair of "
            "rows to prove anything of. Give it more, with `min`, `max` or `values` in a Domain."
        )
    return region


def _rising(region: Region, name: Hashable) -> Relation:
    j = _varied(region, name)
    return Rising(_with_room(region.with_span(j, region.spans[j].without_blank()), j), [j])


def _free(region: Region, names: Sequence[Hashable]) -> Relation:
    columns = list(dict.fromkeys(_varied(region, name) for name in names))
    for j in columns:
        _with_room(region, j)
    return Relation(region, columns)


def _threatened(region: Region, threat: Threat) -> Relation:
    table = region.table
    moving = set(np.flatnonzero(threat.movable(table)).tolist()) - threat.row_facts(table).derived.keys()
    for j in moving if threat.lists_columns else ():
        _varied(region, table.names[j])
    for j in moving & table.whole_numbers().keys():
        raise ValueError(f"The threat moves column {table.names[j]!r}, and `stable` takes no integers beyond 2**52.")
    return Threatened(region, sorted(moving - region.derived.keys()), threat)


def _proof(search: PairSearch, subjects: Sequence[Subject], n_rows: int, wording: Wording) -> Proof:
    demand, sides, found, first = search.demand, search.sides, search.best, search.sides[0].comparison
    assumption = next(filter(None, (subject.assumption for subject in subjects)), "")
    bounds = (min(side.upper, demand.tolerance) if side.holds else side.upper for side in sides)
    upper = np.inf if assumption else max(bounds)
    holds = not (search.fails or assumption) and all(side.holds for side in sides)
    comparison, pair, row, lower = first, np.repeat(first.rows.values[:1], 2, axis=0), 0, search.lower
    if found is not None and search.fails:
        comparison, (pair, row) = found.side.comparison, plain_pair(found, demand)
        lower = float(comparison.judge(pair[:, None], found.side.sign, demand, asks_model=True)[0][0])
    upper = 0.0 if holds and demand.band and not demand.tolerance else max(upper, lower)
    slack = 3 * max(side.comparison.rounding for side in sides)
    is_exact = upper - lower <= slack or bool(
        differ_by_rounding(first.first.ensemble.trees, np.array(lower), np.array(upper))
    )
    if holds or is_exact:
        for subject in subjects:
            subject.check_every_split()
    open_sides = [side for side in sides if not side.holds] or sides
    reason = assumption or max(open_sides, key=lambda side: side.upper).reason
    rows = comparison.as_table(pair, row)
    return Proof(
        "fails" if search.fails else "holds" if holds else "unknown",
        rows.to_native() if search.fails else None,
        lower,
        upper,
        is_exact,
        "" if (is_exact and (holds or search.fails)) or (demand.band and (holds or search.fails)) else reason,
        _real_pair(search.real, demand),
        search.n_touched / n_rows if n_rows else np.nan,
        n_rows,
        _wording=wording.about(subjects[0].ensemble.classes_.tolist(), comparison.first.k),
        _rows=RowSnapshot.of(rows),
        _scores=np.array([score.at(values[None])[0] for score, values in zip(comparison.scores, pair, strict=True)]),
        _curve=curve_through(comparison, pair),
    )


def _real_pair(found: Found | None, demand: Demand) -> TableLike | None:
    return None if found is None else found.side.comparison.as_table(*plain_pair(found, demand)).to_native()
