"""A table of loans with awkward names, and what trying every change does to a model of it."""

import itertools

import lightgbm as lgb
import numpy as np
import pandas as pd

from treeproof.audit import load_audit
from treeproof.audit.measuring.rows import Limits

SCRIPT, FORMULA, MATHS = "<script>document.title='ran'</script>", "=SUM(A1)", '$x^$ "q"'
LIMITS = Limits(n_jobs=1)
MOVES = {"hours": range(5), MATHS: (-1, 0, 1), SCRIPT: (None, FORMULA)}


def loans(n=300):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"hours": rng.integers(20, 60, n), MATHS: rng.integers(0, 9, n), "rate": rng.random(n).round(3)})
    X[SCRIPT] = rng.choice(["north", "south", FORMULA], n)
    score = X.hours / 10 + X[MATHS] / 3 + X.rate + (X[SCRIPT] == FORMULA) / 2 + rng.normal(0, 0.4, n)
    return X, np.where(score > 6, "approved", "rejected")


def worst_answers(model, moves):
    """What the model says to each row when every rejected one tries every move."""
    X, y = loans()
    tries = [
        X.assign(**{"hours": X.hours + hours, MATHS: X[MATHS] + step, SCRIPT: word or X[SCRIPT]})
        for hours, step, word in itertools.product(*moves.values())
    ]
    gamed = (model.predict(pd.concat(tries)).reshape(len(tries), -1) == "approved").any(axis=0)
    return np.where(gamed & (y == "rejected"), "approved", model.predict(X))


def baseline(X, y):
    return lgb.LGBMClassifier(min_child_samples=4, reg_lambda=1.0, verbose=-1).fit(X, y)


def load_inputs(*files, **options):
    return load_audit(*files, baseline=baseline, **options)._inputs
