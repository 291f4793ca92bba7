"""Comparing an imported ensemble with the user's own model. Nothing is proved about one that answers differently."""

import hashlib
from itertools import zip_longest

import numpy as np

from treeproof.importers.checking.fingerprint import fingerprint
from treeproof.importers.checking.probes import (
    MAX_CELLS,
    MIN_PROBES,
    Probes,
    every_test,
    probes_at,
    probes_to,
    split_probes,
)
from treeproof.importers.imported import ImportedEnsemble
from treeproof.model.cutoffs import linked_proba
from treeproof.model.evaluation import leaf_counts, leaf_sums
from treeproof.model.formulas.program import content
from treeproof.model.head import score_ranges
from treeproof.model.trees import COUNTS, LEAF, VALUE, VOTES, Trees
from treeproof.tables.table import Table
from treeproof.threats import Threat

BLOCK = 100_000  # rows in one comparison, which copies them several times


def check_agreement(ensemble: ImportedEnsemble, table: Table, threat: Threat) -> None:
    """Compare them on the table's rows and on seeded probes, and refuse at any difference.

    The ensemble remembers what it has passed, so a second call with the same rows costs nothing, and one with other
    rows needs no new probes unless more columns can move or have missing values.
    """
    passed = ensemble.memo.passed
    movable, rng = threat.movable(table), np.random.default_rng(0)
    to_probe = {("moves", j) for j in np.flatnonzero(movable[: len(ensemble.columns)]).tolist()} | {"splits"}
    to_probe |= {("has missing", j) for j in np.flatnonzero(np.isnan(table.values).any(axis=0)).tolist()}
    digest = hashlib.sha1(table.values.data, usedforsecurity=False).digest()

    if not to_probe <= passed:
        rows, values, probed = _accepted(ensemble, table, split_probes(ensemble.trees, table, movable, rng))
        n_first = min(len(table), BLOCK)
        tried = table.take(np.append(np.arange(n_first), rows))
        tried = tried.moved(np.vstack([table.values[:n_first], table.snapped(values)]))
        checked_proba(ensemble, tried, np.append(np.full(n_first, -1), probed))
        for start in range(BLOCK, len(table), BLOCK):
            block = table.take(slice(start, start + BLOCK))
            checked_proba(ensemble, block, np.full(len(block), -1))
    elif digest not in passed:
        checked_proba(ensemble, table)
    passed |= {digest, *to_probe}


def check_every_split(ensemble: ImportedEnsemble, table: Table) -> None:
    """Compare them at every threshold and category, and then in each leaf that those probes have not come to."""
    trees, rng, size = ensemble.trees, np.random.default_rng(0), min(BLOCK, MAX_CELLS // len(table.columns) + 1)
    key = "every split", np.isnan(table.values).any(axis=0).tobytes(), table.columns[: len(ensemble.columns)]
    if key in ensemble.memo.passed:
        return
    is_unseen, (splits, variants) = trees.nodes["feature"] == LEAF, every_test(trees, table, rng)

    def compare(probes: Probes) -> None:
        rows, values, _ = _accepted(ensemble, table, probes)
        if len(rows):
            checked_proba(ensemble, tried := table.take(rows).moved(table.snapped(values)))
            is_unseen[leaf_counts(trees, tried.values) > 0] = False

    for start in range(0, len(splits), size):
        compare(probes_at(trees, table, splits[start : start + size], variants[start : start + size], rng))
    waiting = rng.permutation(np.flatnonzero(is_unseen))
    # A probe ends in a leaf of every tree, so each block spares many of the next.
    while len(waiting := waiting[is_unseen[waiting]]):
        leaves, waiting = np.split(waiting, [min(size, max(len(waiting) // 8, MIN_PROBES))])
        compare(probes_to(trees, table, leaves, rng))
    ensemble.memo.passed.add(key)


def _accepted(ensemble: ImportedEnsemble, table: Table, probes: Probes) -> Probes:
    """Without the probes that divide by zero, or change what a step has mixed."""
    if not (formulas := ensemble.trees.formulas):
        return probes
    rows, values, probed = probes
    is_taken = formulas.accepts(values := table.take(rows).moved(table.snapped(values)).values)
    return rows[is_taken], values[is_taken], probed[is_taken]


def check_unchanged(ensemble: ImportedEnsemble, table: Table) -> None:
    """Refuse a model whose trees have changed since they were read, since earlier comparisons no longer hold."""
    predictor, now = ensemble.predictor, fingerprint(ensemble.predictor.model)
    # An ensemble from a pickle has no fingerprint, and has passed nothing yet.
    if ensemble.memo.fingerprint in ("unknown", now) and now is not None:
        ensemble.memo.fingerprint = now
        return
    X = ensemble.memo.made_for or predictor.input_for(table)
    if not _is_same_trees((fresh := ensemble.reread(X)).trees, ensemble.trees) or fresh.own_code != ensemble.own_code:
        raise ValueError(
            f"This {type(predictor.model).__name__} has been refitted or changed since as_ensemble read it. "
            "Convert it again, or pass the model itself."
        )
    ensemble.memo.fingerprint = now


def _is_same_trees(a: Trees, b: Trees) -> bool:
    pairs: list[tuple] = [(a.nodes[name], b.nodes[name]) for name in a.nodes.dtype.names or ()]
    is_same_head = all(np.array_equal(x, y) for x, y in zip_longest(a.head or (), b.head or ()))
    return (
        is_same_head
        and content(a.formulas) == content(b.formulas)
        and all(np.array_equal(x, y, equal_nan=True) for x, y in [*pairs, *zip(a[1:-2], b[1:-2], strict=True)])
    )


def checked_proba(ensemble: ImportedEnsemble, table: Table, probed: np.ndarray | None = None) -> np.ndarray:
    """The model's own probabilities for these rows. The model is refused if its answers are not those of the trees.

    `probed` has the column that each probe tests, and -1 for the user's own rows.
    Without probes, probabilities are enough: earlier probes have shown how the model turns them into labels.
    """
    predictor, head = ensemble.predictor, ensemble.trees.head
    scores = sums = leaf_sums(ensemble.trees, table.values)
    head_error = np.zeros((len(table), 1))  # how far a head allows the library's scores to be from ours
    if head is not None:
        scores, (low, high) = score_ranges(head, sums, False)[0], score_ranges(head, sums, True)
        head_error = (high - low).max(axis=1, keepdims=True)
    X = predictor.input_for(table)
    ours, is_hard_vote = linked_proba(ensemble.trees, predictor.link, scores), ensemble.trees.link == COUNTS
    theirs = ours if is_hard_vote or predictor.gives_only_labels else predictor.predict_proba(X)
    if theirs.shape != ours.shape:
        raise ValueError(f"The model's predict_proba has the shape {theirs.shape}, where {ours.shape} was expected.")
    with np.errstate(invalid="ignore"):
        allowed = _tolerance(ensemble, ours) + head_error * (1 + abs(ours))
        apart = ~(abs(ours - theirs) <= allowed) & (ours != theirs)
    apart = apart[:, 1] if ours.shape[1] == 2 else apart.any(axis=1)
    our_labels = (scores / ensemble.trees.divisor).argmax(axis=1)
    # A class that states its trees has a `predict` of its own, which need not go by its probabilities.
    asks_labels = is_hard_vote or ((probed is not None or predictor.is_stated) and ensemble.trees.link != VALUE)
    their_labels = predictor.predict(X) if asks_labels else our_labels
    differs = our_labels != their_labels
    if differs.any():
        differs &= ~_is_near_tie(ensemble.trees, scores, their_labels, head_error)
    differs |= apart
    if not differs.any():
        return theirs
    i = int(np.argmax(apart if apart.any() else differs))
    classes = ensemble.classes_.tolist()
    if ensemble.trees.link == VALUE:
        found = f"predicts {theirs[i, 1]:.10g}, and the trees {ours[i, 1]:.10g}"
    elif apart[i]:
        k = 1 if len(classes) == 2 else int(abs(ours[i] - theirs[i]).argmax())
        found = f"gives {classes[k]!r} the probability {theirs[i, k]:.10g}, and the trees {ours[i, k]:.10g}"
    else:
        found = f"answers {classes[their_labels[i]]!r}, and the trees {classes[our_labels[i]]!r}"
    raise ValueError(
        f"Our reading of this {type(predictor.model).__name__} does not match it, so nothing can be proved. "
        f"On {_describe_row(table, i)}, the model {found}. "
        f"The likely cause is {_likely_cause(ensemble, table, apart, probed)}."
    )


def _tolerance(ensemble: ImportedEnsemble, probability: np.ndarray) -> np.ndarray:
    """The allowed error. It is mostly relative, so that a wrong leaf shows even where the model is very sure."""
    trees = ensemble.trees
    error = (1e-6 if trees.float32 else 1e-11) + max(trees.tie_tolerance)
    is_linear = ensemble.predictor.link is not None or trees.link in VOTES
    # A softmax in float32 rounds the difference of two scores, which grows as the probability falls.
    return error * (abs(probability) * (1 + abs(np.log(abs(probability) + 1e-300))) + (1 if is_linear else 1e-25))


def _is_near_tie(trees: Trees, scores: np.ndarray, labels: np.ndarray, head_error: np.ndarray) -> np.ndarray:
    """Whether rounding that we do not follow can explain why the model answered `labels`."""
    behind = (scores.max(axis=1) - scores[np.arange(len(scores)), labels]) / trees.divisor
    tolerance = np.where(labels < scores.argmax(axis=1), *trees.tie_tolerance)
    return np.asarray(behind < tolerance + 2 * head_error[:, 0])


def _describe_row(table: Table, i: int) -> str:
    row = f"row {table.frame.index[i : i + 1].tolist()[0]!r}"
    changed = np.flatnonzero(table.changed[i])
    cells = [f"{table.frame.columns[j]} = {table.frame.iloc[i : i + 1, j].tolist()[0]!r}" for j in changed[:6]]
    return f"{row} with {', '.join(cells)}{' and others' * (len(changed) > 6)}" if cells else row


def _likely_cause(ensemble: ImportedEnsemble, table: Table, apart: np.ndarray, probed: np.ndarray | None) -> str:
    """Guess what was misread, from the rows whose probabilities are `apart`."""
    if ensemble.predictor.custom_method:
        return (
            f"that {ensemble.predictor.custom_method} overrides the library's own, and does more than add up the "
            "trees. If it only moves the cut-off, use the plain model with `cutoff`"
        )
    if ensemble.predictor.is_stated:
        return (
            "that the class does not predict just as its `ensemble_` does. Any step before the trees belongs in "
            "`ensemble_` too, in a Pipeline. With Ensemble.from_trees, a value on a threshold goes left, and the first "
            "class wins a tie"
        )
    if ensemble.own_code:
        return f"that {ensemble.own_code}, which cannot be followed, does not treat each row alone"
    if not apart.any():
        return "a cut-off, or a rule for ties, that the trees do not show"
    if apart.mean() > 0.9:
        return "an offset, a weighting of the trees or a link function that was misread"
    d = len(ensemble.columns)
    missing, names = np.isnan(table.values[:, :d]), table.frame.columns
    of_missing = "the way that a missing value of column {!r} is read"
    of_categories = "the way that the categories of column {!r} are read"
    # Each suspect picks out some rows. The narrowest one that covers all the rows that differ is the likeliest.
    suspects = {of_missing.format(names[j]): missing[:, j] for j in range(d)}
    suspects["the way that missing values are read"] = missing.any(axis=1)
    for j in (j for j in range(d) if table.columns[j].categories is not None):
        suspects[of_categories.format(names[j])] = np.isin(table.values[:, j], table.values[apart, j])
    explains = {cause: rows.mean() for cause, rows in suspects.items() if rows[apart].all() and not rows.all()}
    if explains and (probed is None or min(explains.values()) < 3 * apart.mean()):
        return min(explains, key=explains.__getitem__)
    if probed is None or not (apart & (probed >= 0)).any():
        return "a threshold or a category that was misread, or a dtype that the library rounds"
    failed, tried = (np.bincount(part + 1, minlength=d + 1)[1:] for part in (probed[apart], probed))
    # A probe also changes the columns on the way to its split, so the culprit is one that most failures changed.
    j = int(np.argmax(table.changed[apart, :d].sum(axis=0) + failed / (tried + 1)))
    if missing[apart, j].all():
        return of_missing.format(names[j])
    if table.columns[j].categories is not None:
        return of_categories.format(names[j])
    return f"the way that column {names[j]!r} is rounded or compared with a threshold"
