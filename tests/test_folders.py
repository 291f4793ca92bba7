"""Commands replace and delete only their own files. `paperlib run` has its share of this in test_batch.py."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from paperlib import folders
from paperlib.audit.folder import audit_folder, check_folder
from paperlib.cli import main
from paperlib.files import write_whole
from paperlib.folders import OutputFolder

WRITTEN = ["report.html", "rows.csv", "summary.json", "audit.ipynb", "hardened.txt"]


def opened(path):
    return OutputFolder(path, "test", lambda _: ())


def test_an_edited_file_becomes_the_user_s(tmp_path):
    opened(tmp_path).write({"a": b"1", "b": b"1", "c": b"1"})
    (tmp_path / "b").write_text("edited")
    with pytest.raises(ValueError, match="b has changed since paperlib wrote it"):
        opened(tmp_path).write({"a": b"2", "b": b"2"})
    opened(tmp_path).tidy(keep=["a"])
    assert {path.name: path.read_text() for path in tmp_path.glob("?")} == {"a": "1", "b": "edited"}


def test_a_write_that_is_cut_short_leaves_every_file_ours(tmp_path, monkeypatch):
    def interrupted(path, content):
        if path.name == "b":
            raise KeyboardInterrupt
        write_whole(path, content)

    opened(tmp_path).write({"a": b"1", "b": b"1"})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(folders, "write_whole", interrupted)
        opened(tmp_path).write({"a": b"2", "b": b"2"})
    opened(tmp_path).write({"a": b"3", "b": b"3"})
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text() == "3"


def test_links_folders_and_files_elsewhere_are_never_ours(tmp_path):
    write_whole(tmp_path / "outside", "1")
    record = dict.fromkeys(["../outside", "link"], (folders.digest(b"1"),))
    write_whole(tmp_path / "out/.paperlib-test.json", json.dumps(record))
    (tmp_path / "out/link").symlink_to(tmp_path / "outside")
    (tmp_path / "out/folder").mkdir()
    for name in ("link", "folder"):
        with pytest.raises(ValueError, match=f"{name} .* would be replaced"):
            opened(tmp_path / "out").write({name: b"2"})
    opened(tmp_path / "out").tidy(keep=[])
    assert (tmp_path / "out/link").read_text() == "1"


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    home, x = tmp_path_factory.mktemp("folders"), np.random.default_rng(0).random(120)
    pd.DataFrame({"x": x, "y": (x > 0.5).astype(int)}).to_csv(home / "t.csv", index=False)
    (home / "threat.yml").write_text("ball: 0.05")
    arguments = ["audit", str(home / "t.csv"), "--target", "y", "--threat", str(home / "threat.yml"), "--jobs", "1"]
    assert main([*arguments, "--harden", "--out", str(home / "out")]) == 0
    return arguments, home / "out"


@pytest.mark.parametrize("name", WRITTEN)
def test_a_file_in_the_way_stops_the_audit_before_any_work(name, audited, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("paperlib.batch.execute.execute_notebook", lambda *_: pytest.fail("The audit began."))
    (tmp_path / name).write_text("my own")
    assert main([*audited[0], "--harden", "--out", str(tmp_path)]) == 2
    assert f"{name} is not paperlib's" in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "my own"}


def test_an_audit_without_a_record_is_recognised_file_by_file(audited, tmp_path):
    out = shutil.copytree(audited[1], tmp_path / "out", ignore=shutil.ignore_patterns(".paperlib-*"))
    audit_folder(out).check(WRITTEN)
    for name in ("hardened.txt", "report.html"):
        (out / name).write_text("my own")
        with pytest.raises(ValueError, match=f"{name} is not paperlib's"):
            check_folder(out, [], harden=True)


def test_a_stale_hardened_model_goes_unless_it_is_the_one_audited(audited, tmp_path):
    out = shutil.copytree(audited[1], tmp_path / "out", ignore=shutil.ignore_patterns(".paperlib-*"))
    own = [".draft.partial", ".partial-notes/rows.csv", ".partial-chapter1/text.md"]
    for name in [*own, ".partial-k1ll_3d0/rows.csv"]:
        write_whole(out / name, "text")
    assert main([*audited[0], "--out", str(out), "--model", str(out / "hardened.txt")]) == 0
    assert (out / "hardened.txt").exists() and not (out / ".partial-k1ll_3d0").exists()
    assert main([*audited[0], "--out", str(out)]) == 0
    assert not (out / "hardened.txt").exists() and all((out / name).exists() for name in own)


def test_a_starter_does_not_replace_a_link_that_leads_nowhere(audited, tmp_path):
    (tmp_path / "threat.yml").symlink_to("unmounted/threat.yml")
    assert main(["threat", audited[0][1], "--out", str(tmp_path / "threat.yml")]) == 2
    assert (tmp_path / "threat.yml").readlink() == Path("unmounted/threat.yml")
