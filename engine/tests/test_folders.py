"""An output folder replaces and deletes only its own files. audit/ and batch/ test this through the commands."""

import json

import pytest

from treeproof._support import folders
from treeproof._support.files import write_whole
from treeproof._support.folders import OutputFolder


def opened(path):
    return OutputFolder(path, "test")


def test_an_edited_file_becomes_the_user_s(tmp_path):
    opened(tmp_path).write({"a": b"1", "b": b"1", "c": b"1"})
    (tmp_path / "b").write_text("edited")
    with pytest.raises(ValueError, match="b has changed since it was written"):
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
