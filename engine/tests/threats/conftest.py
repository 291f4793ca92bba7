"""Fixtures for the tests of threats."""

import pytest

from treeproof import load_threat


@pytest.fixture
def load(tmp_path):
    def load(text, suffix=".yml"):
        path = tmp_path / f"threat{suffix}"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return load_threat(path)

    return load
