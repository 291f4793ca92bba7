"""One random model on one random table, under a few random threats."""

import warnings
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import treeproof
from engine.tests.campaign import oracle
from engine.tests.campaign.built import draw_built
from engine.tests.campaign.estimators import draw_model
from engine.tests.campaign.formulas import behind_its_formula, draw_changes, followed, with_formula
from engine.tests.campaign.questions import check_cheapest, check_range
from engine.tests.campaign.tables import (
    CATEGORIES,
    KINDS,
    SPARSE,
    cells_of,
    draw_columns,
    dtypes_of,
    hold,
    pick,
    reordered,
)
from engine.tests.support.methods import lagrangian_only, unfolded

TRAINING_ROWS = 120


@dataclass
class Trial:
    """A table under one threat, with every point that the oracle has for it and the row that each belongs to."""

    X: Any
    columns: list
    cells: dict
    attacker: oracle.Attacker
    owner: np.ndarray
    points: dict
    about: str

    def allowed_cells(self, examples):
        cells = cells_of(examples, self.columns)
        assert dtypes_of(examples) == dtypes_of(self.X), f"Other dtypes at {self.about}"
        assert oracle.is_allowed(self.attacker, self.cells, cells).all(), f"A witness out of reach at {self.about}"
        return cells


def draw_case(seed, n_rows, built=False, derived=False, in_model=False):
    """Draws again until the library takes the table: many combinations are ones that it refuses itself."""
    rng = np.random.default_rng(seed)
    library = "lightgbm" if built else ["xgboost", "lightgbm", "sklearn"][seed % 3]  # any may be in a committee
    while True:
        kind, with_steps = pick(rng, KINDS), rng.random() < 0.4
        category = pick(rng, [None, None, "words", *CATEGORIES] if kind not in SPARSE else [None, None, "codes"])
        if in_model and (kind in (*SPARSE, "polars", "arrow") or (category and kind != "pandas")):
            continue
        if category == "flags" and kind not in ("pandas", "polars", "arrow"):
            continue
        if library == "lightgbm" and kind in ("polars", "arrow") and category == "words" and not with_steps:
            continue  # that can end the process
        if built and (kind == "arrow" or (kind == "polars" and category)):
            continue
        columns, formula = draw_columns(rng, kind, category), None
        if derived:
            columns, formula = with_formula(rng, columns, kind in ("pandas", "polars", "arrow"))
        if in_model and any(c.style != "plain" for c in columns[:3]):
            continue
        has_blank_codes = any(c.has_gaps and c.style in ("category", "ordered") for c in columns)
        if derived and has_blank_codes and all(c.dtype.kind == "i" for c in columns[:3]):
            continue  # beside only integers, pandas hands scikit-learn the least int64 for a blank, and we refuse that
        may_be_arrow = with_steps or built or kind in ("polars", "arrow")
        if library == "lightgbm" and may_be_arrow and any(c.dtype == np.float16 for c in columns):
            continue  # and so can that
        if (
            kind == "arrow"
            and any(c.has_gaps and c.style in ("category", "ordered") for c in columns)
            and (with_steps or library != "xgboost")
        ):
            continue  # Arrow hands scikit-learn an arbitrary category for each null in a dictionary
        training = {c.name: c.draw(rng, TRAINING_ROWS) for c in columns}
        training = followed(training, formula) if derived else training
        score = rng.normal(0, 0.6, TRAINING_ROWS)
        for c in columns:
            effects = np.append(rng.normal(0, 0.5, len(c.levels)).cumsum(), rng.normal())
            values, gaps = training[c.name]
            is_level = values[:, None] <= c.levels if derived and c.name == "c" else values[:, None] == c.levels
            score += effects[np.where(gaps, -1, is_level.argmax(axis=1))]
        y = score.argsort().argsort() * pick(rng, [2, 2, 3]) // TRAINING_ROWS
        # In use, a gap in a column of objects may be written the other way.
        in_use = [replace(c, gap=pick(rng, [c.gap, None, np.nan])) for c in columns]
        cells = {c.name: c.draw(rng, n_rows) for c in columns}
        for c in (c for c in columns if not c.is_category and not derived):
            cells[c.name] = oracle.beside(rng.choice(oracle.landmarks(c), n_rows), rng), cells[c.name][1]
        cells = followed(cells, formula) if derived else cells
        try:
            X = hold(kind, columns, training)
            if built:
                model = draw_built(rng, columns, kind, X, y, is_regressor=seed % 4 == 0)
            else:
                model = draw_model(rng, library, columns, kind, X, y, with_steps)
            if in_model:
                model = behind_its_formula(model, formula, X)
                model.fitted.predict(X), model.fitted[-1].get_params()  # a bare booster cannot end a Pipeline
            model.predict(hold(kind, in_use, cells))
        except Exception:
            continue
        return rng, kind, in_use, cells, model, formula


def run_trial(seed, n_rows, n_threats, built=False, derived=False, n_asked=1, in_model=False):
    """Counts the answers. A wrong one is an AssertionError, and a refusal is the engine's own error.

    With `derived`, the threats are `Changes` with a formula, unless that is `in_model`. The first `n_asked` also get
    the other two questions.
    """
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        rng, kind, columns, cells, model, formula = draw_case(seed, n_rows, built, derived, in_model)
        X, counts = hold(kind, columns, cells), Counter()
        answers = model.predict(X)
        y = np.where(rng.random(n_rows) < 0.05, np.roll(answers, 1), answers)
        tolerance = pick(rng, [0.2, 0.7]) * float(answers.std()) + 1e-3 if built and seed % 4 == 0 else None

        def is_wrong(found, truth):
            return found != truth if tolerance is None else abs(found.astype(float) - truth) > tolerance

        is_frame = kind in ("pandas", "polars", "arrow")
        names = {c.name: c.name if is_frame else j for j, c in enumerate(columns)}
        if is_frame and _knows_names(model.fitted) and rng.random() < 0.5:
            X = reordered(X, rng)
        given = treeproof.as_ensemble(model.fitted, X) if rng.random() < 0.5 else model.fitted

        def predict(some):
            return model.predict(hold(kind, columns, some))

        def proba(some, k):
            found = np.asarray((model.proba or model.fitted.predict_proba)(hold(kind, columns, some)), float)
            return found if found.ndim == 1 else found[:, k]

        for number in range(n_threats):
            attacker = (
                draw_changes(rng, columns, names, None if in_model else formula)
                if derived
                else oracle.draw_attacker(rng, columns, names)
            )
            options = {"cutoff": model.cutoff, "tolerance": tolerance, "n_jobs": 1, "timeout": None}
            try:
                with lagrangian_only(seed // (4 if built else 1) % 2), unfolded(seed % 5 < 2):
                    report = treeproof.verify(given, X, y, attacker.threat, **options)
            except (ValueError, TypeError) as error:
                if "not known to be monotone" not in str(error):
                    raise
                counts["threats that cannot be listed"] += 1
                continue
            about = f"seed {seed}: {model.fitted!r} on {kind} {columns} under {attacker.threat}"
            owner, points = oracle.reachable(attacker, cells)
            try:
                reached = predict(points)
            except Exception:  # each library has its own for an infinity
                assert built or derived, f"The model refuses a point at {about}"
                if derived and not (built or in_model):  # what the user's code would give the model there is not known
                    has_refused = np.isin(np.arange(n_rows), owner[_is_refused(predict, points)])
                    assert not (has_refused & (report.verdict == "robust")).any(), f"A move dropped at {about}"
                counts["threats that reach a refused value"] += 1  # which tests/importers/test_steps.py is about
                continue
            trial = Trial(X, columns, cells, attacker, owner, points, about)
            fooled = np.isin(np.arange(n_rows), owner[is_wrong(reached, y[owner])])
            assert not (fooled & (report.verdict == "robust")).any(), f"A false proof at {about}"
            assert ((report.verdict == "misclassified") == is_wrong(answers, y)).all(), f"A wrong answer at {about}"
            assert ((report.verdict == "unknown") == (report.reason != "")).all(), f"No reason at {about}"
            witnesses, broken = trial.allowed_cells(report.examples), report.verdict == "vulnerable"
            assert is_wrong(predict(witnesses), y)[broken].all(), f"A false witness at {about}"
            counts.update(report.verdict.tolist())
            counts["beyond the limit on numbers"] += sum("can reach a number beyond" in text for text in report.reason)
            counts["points tried"] += len(owner)

            if tolerance is not None:
                counts += check_range(given, trial, predict, None)
            elif number < n_asked:
                counts += check_cheapest(given, trial, predict, model.cutoff)
                if model.proba or hasattr(model.fitted, "predict_proba"):
                    k = 1 + (seed % 2 and 2 in answers)
                    counts += check_range(given, trial, lambda some, k=k: proba(some, k), k)
    return counts


def _is_refused(predict, points):
    """Which points have a blank or an infinity in column c, if the model refuses that."""
    (values, gaps), found = points["c"], np.zeros(len(points["c"][0]), bool)
    for is_special in (gaps, np.isinf(values)):
        try:
            predict({name: (part[0][is_special], part[1][is_special]) for name, part in points.items()})
        except Exception:
            found |= is_special
    return found


def _knows_names(model):
    names = model.feature_name() if hasattr(model, "feature_name") else None
    names = names or getattr(getattr(model, "booster_", None), "feature_name", lambda: None)()
    names = names or getattr(model, "feature_names", None) or getattr(model, "feature_names_in_", [])
    return "a" in list(names)
