"""`paperlib threat`."""

from pathlib import Path

import paperlib
from paperlib.cli import main
from tests.support.loans import FORMULA, MATHS, SCRIPT, load_inputs


def test_the_starter_is_a_threat_file_with_every_line_in_use(files, tmp_path, capsys):
    path = tmp_path / "threat.yml"
    assert main(["threat", files[0], "--out", str(path)]) == 0
    assert paperlib.load_threat(path).ranges == {"hours": (-2, 2), MATHS: (-1, 1), "rate": (-0.05, 0.05)}
    assert main(["threat", files[0], "--out", str(path)]) == 2 and "exists already" in capsys.readouterr().err
    text = path.read_text()
    path.write_text(text.replace('# "', '"').replace("# labels", "labels"))
    assert load_inputs(files[0], "outcome", files[1], str(path)).threat.ranges[SCRIPT] == (FORMULA, "north", "south")
    path.write_text(text[text.index("# budget") :].replace("# ", ""))
    assert paperlib.load_threat(path).names == ["hours"]


def test_a_starter_does_not_replace_a_link_that_leads_nowhere(files, tmp_path):
    (tmp_path / "threat.yml").symlink_to("unmounted/threat.yml")
    assert main(["threat", files[0], "--out", str(tmp_path / "threat.yml")]) == 2
    assert (tmp_path / "threat.yml").readlink() == Path("unmounted/threat.yml")
