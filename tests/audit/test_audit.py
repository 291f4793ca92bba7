"""The audit's figures against trying every change, its bad input, and the command from end to end."""

import csv
import hashlib
import itertools
import json
import threading
from dataclasses import replace

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import paperlib
from paperlib.audit import measures, rows, words
from paperlib.audit.case import load_case
from paperlib.audit.outputs import Findings, write_audit
from paperlib.audit.rows import Limits, attack_rows
from paperlib.cli import main
from tests.support.browser import network_requests, open_page
from tests.support.cluster import cluster
from tests.support.models import LGB

SCRIPT, FORMULA, MATHS = "<script>document.title='ran'</script>", "=SUM(A1)", '$x^$ "q"'
LIMITS = Limits(n_jobs=1)
MOVES = {"hours": range(5), MATHS: (-1, 0, 1), SCRIPT: (None, FORMULA)}


def loans(n=300):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"hours": rng.integers(20, 60, n), MATHS: rng.integers(0, 9, n), "rate": rng.random(n).round(3)})
    X[SCRIPT] = rng.choice(["north", "south", FORMULA], n)
    score = X.hours / 10 + X[MATHS] / 3 + X.rate + (X[SCRIPT] == FORMULA) / 2 + rng.normal(0, 0.4, n)
    return X, np.where(score > 6, "approved", "rejected")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, (X, y) = tmp_path_factory.mktemp("audit"), loans()
    front = make_column_transformer((OneHotEncoder(), [SCRIPT]), remainder=StandardScaler())
    model = make_pipeline(front, RandomForestClassifier(5, max_depth=4, random_state=0)).fit(X, y)
    paths = {name: folder / name for name in ("<b>$loans$.csv", "model.skops", "threat.json")}
    table, model_file, threat = paths.values()
    X.assign(outcome=y).to_csv(table, index=False)
    skops.io.dump(model, model_file)
    box = {"hours": [0, 4], MATHS: [-1, 1], SCRIPT: [FORMULA]}
    threat.write_text(json.dumps({"box": box, "labels": ["rejected"]}))
    return str(table), str(model_file), str(threat), model


@pytest.fixture(scope="module")
def audited(files):
    case = load_case(files[0], "outcome", *files[1:3], by=SCRIPT)
    return case, attack_rows(case.model, case.X, case.y, case.threat, LIMITS)


def worst_answers(model, moves):
    """What the model says to each row when every rejected one tries every move."""
    X, y = loans()
    tries = [
        X.assign(**{"hours": X.hours + hours, MATHS: X[MATHS] + step, SCRIPT: word or X[SCRIPT]})
        for hours, step, word in itertools.product(*moves.values())
    ]
    gamed = (model.predict(pd.concat(tries)).reshape(len(tries), -1) == "approved").any(axis=0)
    return np.where(gamed & (y == "rejected"), "approved", model.predict(X))


def test_scores_and_groups_are_those_of_trying_every_change(files, audited):
    (X, y), worst = loans(), worst_answers(files[3], MOVES)
    scores = measures.scores(*audited)
    for column, answers in (("clean", files[3].predict(X)), ("lower", worst), ("upper", worst)):
        by_class = np.array(metrics.precision_recall_fscore_support(y, answers)[:2]).T.ravel()
        np.testing.assert_allclose(scores[column], [(answers == y).mean(), *by_class])
    assert scores.lower[0] < scores.clean[0] - 0.1
    groups = measures.by_group(*audited).set_index("group")
    assert groups.lower.to_dict() == pd.Series(worst == y).groupby(X[SCRIPT]).mean().to_dict()
    assert measures.interval(8, 10) == pytest.approx((0.4902, 0.9433), abs=1e-4)


def test_many_numbers_become_bands_that_hold_every_row(audited):
    case, outcome = audited
    groups = measures.by_group(replace(case, groups=case.X.rate.mask(case.X.hours < 22)), outcome)
    assert len(groups) == 6 and groups.group.iloc[-1] == "(missing)" and groups.rows.sum() == len(case.y)


def test_the_curve_and_the_frozen_features_are_those_of_trying_every_change(files, audited):
    y, curve = loans()[1], measures.budget_curve(*audited, LIMITS)[0].set_index("budget")
    for budget, hours, steps in ((0.5, range(3), [0]), (2, range(9), range(-2, 3))):
        assert curve.lower[budget] == (worst_answers(files[3], MOVES | {"hours": hours, MATHS: steps}) == y).mean()
    features = measures.features(*audited, LIMITS).set_index("feature")
    assert set(features.index) == set(MOVES)
    for name in MOVES:
        assert features.lower[name] == (worst_answers(files[3], MOVES | {name: [0]}) == y).mean()


def test_the_cheapest_attacks_work_as_they_are_written(files, audited):
    case, outcome = audited
    attacks = words.cheapest(case, measures.budget_curve(case, outcome, LIMITS)[1])
    assert attacks.cost.is_monotonic_increasing and len(attacks) > 3
    for number, attack in zip(attacks.row, attacks.attack, strict=True):
        row = loans()[0].iloc[[number - 1]].copy()
        for change in attack.removesuffix(" turns rejected into approved").split(", "):
            name, old, _, new = change.rsplit(" ", 3)
            assert str(row[name].item()) == old
            row[name] = new if name == SCRIPT else int(new)
        assert files[3].predict(row) == "approved"


def test_unknown_rows_widen_the_figures_around_the_truth(audited):
    case, outcome = audited
    verdict, after = outcome.verdict.copy(), outcome.after.copy()
    open_ = (verdict != "misclassified") & (np.arange(len(verdict)) % 3 == 0)
    verdict[open_], after[open_] = "unknown", outcome.before[open_]
    truth, bounds = measures.scores(*audited), measures.scores(case, replace(outcome, verdict=verdict, after=after))
    assert ((bounds.lower < truth.lower) & (truth.upper <= bounds.upper)).all()


def test_a_messy_table_gives_the_clean_ones_verdicts(files, audited, tmp_path):
    X, y = loans()
    messy = X.assign(
        **{SCRIPT: X[SCRIPT].str.upper() + " ", "outcome": np.char.title(y), "remark": ["1", "2", "x"] * 100}
    )
    text = messy.iloc[:, ::-1].rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "messy.csv").write_text("Loans\n\n" + text, "utf-16")
    case = load_case(str(tmp_path / "messy.csv"), "outcome", *files[1:3])
    found = attack_rows(case.model, case.X, case.y, case.threat, LIMITS)
    assert (found.verdict == audited[1].verdict).all() and found.examples.equals(audited[1].examples)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.drop(columns="rate"), "no column for the model's 'rate'"),
        (lambda t: t.replace("south", "souht"), "'souht', which the model has not seen; did you mean 'south'"),
        (lambda t: t.assign(rate="high"), "'rate' should hold numbers, but row 1"),
        (lambda t: t.replace("approved", "fine"), "does not know the label 'fine'"),
        (lambda t: t.rename(columns={"rate": "hours"}), "more than one column named 'hours'"),
        (lambda t: t[:0], "empty"),
    ],
)
def test_bad_tables_are_refused_as_they_are_loaded(spoil, message, files, tmp_path):
    spoil(pd.read_csv(files[0])).to_csv(tmp_path / "bad.csv", index=False)
    with pytest.raises(ValueError, match=message):
        load_case(str(tmp_path / "bad.csv"), "outcome", *files[1:3])


def test_a_bare_booster_takes_names_for_its_classes_a_cutoff_and_new_words_on_request(tmp_path):
    X, y = loans()
    X = X.set_axis(["hours a week", "n", "rate", "region"], axis=1).astype({"region": "category"})
    model = lgb.LGBMClassifier(n_estimators=5, **LGB).fit(X, y)
    paths = [str(tmp_path / name) for name in ("loans.csv", "model.txt", "threat.yml")]
    X = X.assign(region=pd.Categorical(["west", *X.region[1:]]))
    X.assign(outcome=y).to_csv(paths[0], index=False)
    model.booster_.save_model(paths[1])
    (tmp_path / "threat.yml").write_text("box: {Hours a Week: [0, 4]}\nlabels: [Rejected]")
    options = {"classes": ["approved", "rejected"], "allow_unseen": True}
    for left_out, message in (("classes", "label .* `classes`"), ("allow_unseen", "'west'.*--allow-unseen")):
        with pytest.raises(ValueError, match=message):
            load_case(paths[0], "outcome", *paths[1:], **options | {left_out: None})
    case = load_case(paths[0], "outcome", *paths[1:], cutoff=0.6, **options)
    found = attack_rows(case.model, case.X, case.y, case.threat, LIMITS)
    rejected = [model.predict_proba(X.assign(**{"hours a week": X.iloc[:, 0] + h}))[:, 1] >= 0.6 for h in range(5)]
    holds = np.where(y == "rejected", np.all(rejected, axis=0), ~rejected[0])
    assert ((found.verdict == "robust") == holds).all() and "west" in case.notes[0]


def test_a_baseline_is_audited_on_rows_that_it_did_not_see(files):
    case = load_case(files[0], "outcome", None, files[2])
    assert sorted([*case.X.index, *case.training[0].index]) == list(range(300)) and len(case.y) == 90
    found = attack_rows(case.model, case.X, case.y, case.threat, LIMITS)
    assert (found.before == case.y).mean() > 0.75 and set(found.verdict) == {"robust", "vulnerable", "misclassified"}


def test_a_lopsided_table_with_rules_and_odd_names_is_hardened_and_says_so(tmp_path):
    X, _ = loans()
    paths = [str(tmp_path / name) for name in ("loans.csv", "threat.json", "hardened.txt")]
    X.assign(outcome=X[MATHS] + X.rate > 7.8).to_csv(paths[0], index=False)
    rule = {"actions": {"name": f"perturb_{MATHS}", "params": {"increment": 1, "cost": 1}}}
    (tmp_path / "threat.json").write_text(json.dumps({"rules": [rule], "budget": 1, "labels": [False]}))
    case = load_case(paths[0], "outcome", None, paths[1], harden=True)
    found = attack_rows(case.model, case.X, case.y, case.threat, LIMITS)
    curve, examples = measures.budget_curve(case, found, LIMITS)
    tables = curve, measures.features(case, found, LIMITS), words.cheapest(case, examples)
    write_audit(tmp_path, Findings(case, found, LIMITS, 90, *tables, measures.harden_model(case, found, LIMITS)))
    report = (tmp_path / "report.html").read_text("utf-8")
    assert f"always answering <q>False</q> would be right on {(case.y == 0).mean():.1%}" in report
    assert "The new model finds" in report
    again = load_case(paths[0], "outcome", paths[2], paths[1], classes=["False", "True"])
    assert MATHS in again.X and (again.model.predict(again.X) == again.y).mean() > 0.8


def test_the_starter_is_a_threat_file_with_every_line_in_use(files, tmp_path, capsys):
    path = tmp_path / "threat.yml"
    assert main(["threat", files[0], "--out", str(path)]) == 0
    assert paperlib.load_threat(path).ranges == {"hours": (-2, 2), MATHS: (-1, 1), "rate": (-0.05, 0.05)}
    assert main(["threat", files[0], "--out", str(path)]) == 2 and "exists already" in capsys.readouterr().err
    text = path.read_text()
    path.write_text(text.replace('# "', '"').replace("# labels", "labels"))
    assert load_case(files[0], "outcome", files[1], str(path)).threat.ranges[SCRIPT] == (FORMULA, "north", "south")
    path.write_text(text[text.index("# budget") :].replace("# ", ""))
    assert paperlib.load_threat(path).names == ["hours"]


@pytest.fixture(scope="module")
def command(files, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    arguments = ["audit", files[0], "--target", "outcome", "--threat", files[2], "--out", str(out), "--jobs", "1"]
    code = main([*arguments, "--model", files[1], "--by", SCRIPT, "--harden", "--fail-under", "0.9"])
    return code, out, arguments


def test_the_command_writes_the_verdicts_and_fails_the_gate(files, command):
    (code, out, _), (X, y) = command, loans()
    summary, robust = json.loads((out / "summary.json").read_text()), worst_answers(files[3], MOVES) == y
    assert code == 3 and summary["format_version"] == 1 and summary["robust_accuracy"] == [robust.mean()] * 2
    with open(files[1], "rb") as model:
        assert summary["inputs"]["model"]["sha256"] == hashlib.sha256(model.read()).hexdigest()
    found = pd.read_csv(out / "rows.csv")
    assert ((found.verdict == "robust") == robust).all() and found.row.tolist() == list(range(1, 301))
    witnesses = found[found.verdict == "vulnerable"].filter(like="witness:").rename(columns=lambda name: name[8:])
    assert (files[3].predict(witnesses.replace("'" + FORMULA, FORMULA)[X.columns]) == "approved").all()
    with open(out / "rows.csv") as text:
        assert not any(cell.startswith("=") for row in csv.reader(text) for cell in row)
    shown = [
        o.get("data", {}) for c in json.loads((out / "audit.ipynb").read_text())["cells"] for o in c.get("outputs", [])
    ]
    rendered = "".join("".join(data.get(kind, "")) for data in shown for kind in ("text/html", "text/markdown"))
    assert "&lt;script&gt;" in rendered and "<script>" not in rendered


def test_the_saved_hardened_model_is_the_one_that_was_compared(files, command):
    out = command[1]
    hardened = json.loads((out / "summary.json").read_text())["hardened"]
    case = load_case(files[0], "outcome", str(out / "hardened.txt"), files[2], classes=["approved", "rejected"])
    held = case.take(measures.hold_out(case.y, 0)[1])
    assert len(held.y) == hardened["compared_rows"] == 300 - hardened["trained_rows"]
    assert list(paperlib.verify(held.model, held.X, held.y, held.threat).robust_accuracy) == hardened["robust_accuracy"]
    assert hardened["robust_accuracy"][0] > hardened["audited"]["robust_accuracy"][1]


def test_the_report_shows_its_figures_and_asks_for_nothing(command):
    lower = json.loads((command[1] / "summary.json").read_text())["robust_accuracy"][0]
    with open_page(command[1] / "report.html") as page:
        assert page.find_element("id", "headline").text == f"{lower:.1%}"
        widths = page.execute_script("return [...document.images].map(image => image.naturalWidth)")
        assert len(widths) == 4 and min(widths) > 500
        text = page.find_element("tag name", "body").text
        assert all(word in text for word in (SCRIPT, FORMULA, MATHS, "<b>$loans$.csv"))
        assert not page.find_elements("tag name", "script") and network_requests(page) == []


def test_a_truncated_model_gets_one_line_and_leaves_earlier_output_whole(files, command, tmp_path, capfd):
    _, out, arguments = command
    before = {path: path.read_bytes() for path in out.iterdir()}
    with open(files[1], "rb") as model:
        (tmp_path / "cut.skops").write_bytes(model.read(5000))
    assert main([*arguments, "--model", str(tmp_path / "cut.skops")]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert line.startswith(f"paperlib: {tmp_path / 'cut.skops'}: The model is damaged or cut short")
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_a_cluster_that_loses_a_worker_gives_the_local_result(audited, monkeypatch):
    case, local = audited
    with cluster() as (url, workers):
        killed, real = threading.Event(), rows.map_blocks

        def blocks_then_kill(blocks):
            for number, block in enumerate(blocks):
                if number == 10:  # some blocks are done, and some are on the workers
                    workers[0].kill()
                    killed.set()
                yield block

        monkeypatch.setattr(rows, "map_blocks", lambda *given: real(*given[:3], blocks_then_kill(given[3])))
        remote = attack_rows(case.model, case.X, case.y, case.threat, LIMITS, url)
    assert killed.is_set() and remote.examples.equals(local.examples)
    assert all((getattr(remote, key) == getattr(local, key)).all() for key in ("verdict", "before", "after"))
