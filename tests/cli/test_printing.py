"""A name that the output's encoding lacks is escaped, and does not change the exit code."""

import io
import sys

import pytest

from paperlib.cli import main


@pytest.mark.parametrize(("encoding", "name"), [("cp1252", "é\\u6728"), ("ascii", "\\xe9\\u6728"), ("utf-8", "é木")])
@pytest.mark.parametrize(("stream", "command", "code"), [("stdout", "init", 0), ("stderr", "run", 2)])
def test_a_command_prints_in_any_encoding(encoding, name, stream, command, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, stream, io.TextIOWrapper(written := io.BytesIO(), encoding, write_through=True))
    assert main([command, "é木"]) == code
    assert name in written.getvalue().decode(encoding)
