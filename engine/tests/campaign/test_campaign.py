"""A few seeds of the campaign, which draws the table's kind, dtypes and gaps, the model and the threats at random."""

from collections import Counter

import pytest

from engine.tests.campaign.files import run_file_trial
from engine.tests.campaign.proofs import run_proofs
from engine.tests.campaign.trial import run_trial
from engine.tests.campaign.wide import run_wide_trial


@pytest.mark.sweep
@pytest.mark.parametrize("first", range(0, 120, 10))
def test_verdicts_are_those_of_the_models_own_predict(first):
    counts = [run_trial(seed, n_rows=30, n_threats=2, n_asked=seed % 4 == 0) for seed in range(first, first + 10)]
    total = sum(counts[1:], counts[0])
    # A Pipeline that is drawn with huge numbers has every row unknown, by a limit that is stated.
    undecided = total["unknown"] - total["beyond the limit on numbers"]
    assert total["robust"] > 100 and total["vulnerable"] > 30 and undecided < 0.05 * total["robust"]


@pytest.mark.sweep
@pytest.mark.parametrize("first", range(0, 24, 6))
def test_shared_budgets_against_every_point(first):
    counts = [run_wide_trial(seed, n_rows=8) for seed in range(first, first + 6)]
    total = sum(counts[1:], counts[0])
    assert total["robust"] > 100 and total["vulnerable"] > 100 and total["unknown"] < 0.05 * total["robust"]
    assert total["exact"] > 0.95 * total["distances"] and total["found locally"] > 0.95 * total["to be found"]


@pytest.mark.sweep
@pytest.mark.parametrize("first", range(0, 20, 10))
def test_models_as_teams_build_them(first):
    counts = [
        run_trial(seed, n_rows=30, n_threats=2, built=True, n_asked=seed % 2) for seed in range(first, first + 10)
    ]
    total = sum(counts[1:], counts[0])
    assert total["robust"] > 100 and total["vulnerable"] > 30 and total["unknown"] < 0.2 * total["robust"]


@pytest.mark.sweep
@pytest.mark.parametrize(("built", "in_model"), [(False, False), (True, False), (False, True)])
def test_changes_with_formulas(built, in_model):
    counts = [run_trial(seed, 20, 1, built, derived=True, in_model=in_model) for seed in range(5 if built else 10)]
    total = sum(counts[1:], counts[0])
    assert total["robust"] > 30 and total["vulnerable"] > 10 and total["ranges"] > 50 and total["costs"] > 50


@pytest.mark.sweep
@pytest.mark.parametrize("first", [0, 9])
def test_round_trips_through_files(first):
    counts = [run_file_trial(seed, n_rows=40) for seed in range(first, first + 9)]
    total = sum(counts[1:], counts[0])
    assert total["audited stated"] == 9 and total["audited with scores"] >= 7 and total["audited alone"] >= 3
    assert total["robust"] > 300 and total["vulnerable"] > 30 and not total["unknown"]


@pytest.mark.sweep
@pytest.mark.parametrize(("seeds", "kind"), [(range(6), ()), (range(3, 5), (True,)), (range(5, 8), (False, True))])
def test_claims_about_all_inputs(seeds, kind):
    total = sum((run_proofs(seed, *kind) for seed in seeds), Counter())
    assert total["claims with the verdict holds"] > 1 and total["claims with the verdict fails"] > 1
    assert total["claims with the verdict unknown"] < 0.1 * total["claims"]
