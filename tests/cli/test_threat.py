"""`paperlib threat`."""

import re
from pathlib import Path

import numpy as np
import pytest

import paperlib
import treeproof
from engine.tests.support.loans import FORMULA, MATHS, SCRIPT, load_inputs, loans
from paperlib.cli import main
from treeproof.audit.files.starter import starter_threat


def test_the_starter_is_a_threat_file_with_every_line_in_use(files, tmp_path, capsys):
    path = tmp_path / "threat.yml"
    assert main(["threat", files[0], "--out", str(path)]) == 0
    assert treeproof.load_threat(path).changes == {
        "hours": {"up": 2, "down": 2, "min": 20, "max": 59, "step": 1},
        MATHS: {"up": 1, "down": 1, "min": 0, "max": 8, "step": 1},
        "rate": {"up": 0.05, "down": 0.05, "min": loans()[0].rate.min(), "max": loans()[0].rate.max(), "step": 0.001},
    }
    assert main(["threat", files[0], "--out", str(path)]) == 2 and "exists already" in capsys.readouterr().err
    path.write_text(re.sub('# (labels|max_changes|budget|require|  - |")', r"\1", path.read_text()))
    threat = load_inputs(files[0], "outcome", files[1], str(path)).threat
    assert threat.changes[SCRIPT] == {"to": (FORMULA, "north", "south")}
    assert (threat.max_changes, threat.budget, threat.require) == (2, 3, ("`hours` >= 20",))


@pytest.mark.parametrize("name", ["census", "cancer", "spambase", "wine"])
def test_the_starter_lets_each_of_its_columns_move_within_the_table_s_range(name, tmp_path):
    X, y = paperlib.load_dataset(name)
    X = X[:300].assign(tiny=np.arange(300) % 7 * 1e-9, narrow=np.float32(np.arange(300) % 9 / 10))
    (tmp_path / "threat.yml").write_text(starter_threat(X, y))
    for column, keys in treeproof.load_threat(tmp_path / "threat.yml").changes.items():
        listed = treeproof.attacks.perturbations(X[[column]], treeproof.Changes({column: keys}))
        assert listed.sizes.min() > 1 and listed.to_frame()[column].between(X[column].min(), X[column].max()).all()


def test_a_starter_does_not_replace_a_link_that_leads_nowhere(files, tmp_path):
    (tmp_path / "threat.yml").symlink_to("unmounted/threat.yml")
    assert main(["threat", files[0], "--out", str(tmp_path / "threat.yml")]) == 2
    assert (tmp_path / "threat.yml").readlink() == Path("unmounted/threat.yml")
