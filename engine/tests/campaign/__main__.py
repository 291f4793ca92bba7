"""The long campaign. From the top folder: python -m engine.tests.campaign FIRST_SEED COUNT [ROWS [THREATS]]"""

import sys
import traceback
import warnings
from collections import Counter
from functools import partial
from importlib.metadata import version

from threadpoolctl import threadpool_limits

from engine.tests.campaign.files import run_file_trial
from engine.tests.campaign.proofs import run_proofs
from engine.tests.campaign.trial import run_trial
from engine.tests.campaign.wide import run_wide_trial

CHECKED = ("robust", "vulnerable", "misclassified", "unknown", "ranges", "costs", "distances", "claims")
WIDE_EVERY = 5  # seeds, for one wide model. It has no factor in common with the number of their kinds.


def main(first, count, n_rows=100, n_threats=3):
    totals = Counter()
    for seed in range(first, first + count):
        trials = {
            "models": partial(run_trial, seed, n_rows, n_threats),
            "built models": partial(run_trial, seed, n_rows, n_threats, built=True),
            "models with formulas": partial(run_trial, seed, n_rows, n_threats, built=seed % 8 < 4, derived=True),
            "models that combine columns": partial(
                run_trial, seed, n_rows, n_threats, seed % 8 < 4, True, in_model=True
            ),
            "models with claims": partial(run_proofs, seed, seed // 4 % 2 == 1, seed // 8 % 3 > 0, seed // 8 % 3 == 2),
            "round trips": partial(run_file_trial, seed, n_rows),
        }
        if seed % WIDE_EVERY == 0:
            trials["wide models"] = partial(run_wide_trial, seed, n_rows=12)
        for kind, trial in trials.items():
            try:
                totals.update(trial() | Counter([kind]))
            except Exception as error:
                outcome = "wrong" if isinstance(error, AssertionError) else "refused"
                totals[outcome] += 1
                place, text = traceback.extract_tb(error.__traceback__)[-1].name, " ".join(str(error).split())[:1500]
                print(f"Seed {seed} of the {kind} is {outcome}, in {place}: {text}", flush=True)
    print(
        ", ".join(f"{name} {version(name)}" for name in ("scikit-learn", "pandas", "xgboost", "lightgbm", "catboost"))
    )
    print(f"{sum(totals[answer] for answer in CHECKED):,} checks: {dict(totals)}")
    return 1 if totals["wrong"] or totals["refused"] else 0


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*cannot cross")  # as many a random threat cannot
    with threadpool_limits(1):
        sys.exit(main(*map(int, sys.argv[1:])))
