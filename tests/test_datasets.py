import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from paperlib import datasets
from paperlib.batch.plan import load_plan
from paperlib.datasets import load_dataset

SHAPES = {  # rows, columns, rows of class 1
    "diabetes": (768, 8, 268),
    "cancer": (683, 9, 239),
    "ionosphere": (351, 33, 225),
    "heart": (297, 13, 137),
    "mammo": (830, 4, 403),
    "mammography": (11_183, 6, 260),
    "census": (45_222, 14, 11_208),
    "phoneme": (5404, 5, 1586),
    "spambase": (4597, 57, 1812),
    "wine": (4898, 11, 3258),
}
VALUES = np.arange(36).reshape(3, 12) * 12_345  # a stand-in for Drug, in hundred-thousandths
LINES = [
    ",".join([str(i), *(f"{v / 1e5:.5f}" for v in row), *["CL3"] * 7, use, *["CL0"] * 11])
    for i, (row, use) in enumerate(zip(VALUES, ["CL0", "CL2", "CL6"], strict=True))
]


@pytest.mark.parametrize("name", SHAPES)
def test_bundled_tables_have_their_published_sizes(name):
    X, y = load_dataset(name)
    assert (*X.shape, y.sum()) == SHAPES[name]
    assert X.notna().all(axis=None) and set(y) == {0, 1}
    assert len(X.select_dtypes("category").columns) == (8 if name == "census" else 0)


def test_a_misspelt_name_gets_a_hint():
    with pytest.raises(ValueError, match="did you mean 'heart'"):
        load_dataset("hart")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file that a server on loopback gives for Drug's address."""
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setattr(datasets, "DRUG_URL", f"http://127.0.0.1:{server.server_port}/drug.data")
    digest = hashlib.sha256(np.column_stack([VALUES, [0, 1, 1]]).astype("<i8").tobytes()).hexdigest()
    monkeypatch.setattr(datasets, "DRUG_DIGEST", digest)
    monkeypatch.setattr(datasets.platformdirs, "user_cache_dir", lambda name: str(tmp_path / "cache"))
    monkeypatch.delenv("PAPERLIB_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield tmp_path / "drug.data"
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_drug_is_downloaded_once(served, line_end):
    served.write_bytes(line_end.join(LINES).encode())
    X, y = load_dataset("drug")
    np.testing.assert_allclose(X, VALUES / 1e5)
    assert y.tolist() == [0, 1, 1]
    served.unlink()
    assert load_dataset("drug")[0].equals(X)


@pytest.mark.parametrize("content", ["\n".join(LINES[:2]), "\n".join(LINES).replace("0.12345", "0.12346"), "<p>", ""])
def test_a_wrong_download_is_refused_and_not_kept(served, content):
    served.write_text(content)
    with pytest.raises(OSError, match="not the Drug Consumption table"):
        load_dataset("drug")
    assert not (served.parent / "cache").exists()


def test_a_folder_can_stand_in_for_the_download(served, monkeypatch):
    served.with_name(datasets.DRUG_FILE).write_text("\n".join(LINES))
    monkeypatch.setenv("PAPERLIB_DATA", str(served.parent))
    assert len(load_dataset("drug")[0]) == 3


def test_a_plan_goes_on_without_drug_and_says_how_to_get_it(served):
    without = load_plan("full")
    assert "Drug is left out" in without.left_out and "PAPERLIB_DATA" in without.left_out
    served.write_text("\n".join(LINES))
    whole = load_plan("full")
    assert not whole.left_out and len(whole.jobs) > len(without.jobs) > 0
    assert [job.name for job in without.jobs] == [job.name for job in whole.jobs if "drug" not in job.name]
