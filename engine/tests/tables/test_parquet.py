"""Parquet's text and nested columns, within the limits on memory."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from treeproof import read_table
from treeproof.tables.io.raw import LIMITS


def test_repeated_text_in_parquet_is_not_written_out_for_each_row(tmp_path):
    n, words = 200_000, ["a" * 2000, "b" * 2000]
    text = pa.DictionaryArray.from_arrays(np.arange(n, dtype="i4") % 2, words)
    pq.write_table(pa.table({"t": text, "y": np.arange(n) % 2}), tmp_path / "t", store_schema=False)
    script = "import sys, treeproof, pyarrow; X, _ = treeproof.read_table(sys.argv[1]); "
    script += "print(*X.t.value_counts(), pyarrow.default_memory_pool().max_memory())"
    printed = subprocess.run([sys.executable, "-c", script, tmp_path / "t"], capture_output=True, check=True).stdout
    *counts, peak = map(int, printed.split())
    assert counts == [n // 2] * 2 and peak < n * 2000 / 10


def test_parquet_text_past_the_limit_is_refused_unless_it_is_ignored(tmp_path, monkeypatch):
    table = pa.table({"t": [f"{'x' * 500}{i}" for i in range(3000)], "n": range(3000), "y": [0, 1] * 1500})
    pq.write_table(table, tmp_path / "t", use_dictionary=False, column_encoding={"t": "DELTA_BYTE_ARRAY"})
    assert read_table(tmp_path / "t")[0].t.tolist() == table["t"].to_pylist()
    monkeypatch.setitem(LIMITS, "bytes", 500_000)
    with pytest.raises(ValueError, match="limit of 500,000 bytes"):
        read_table(tmp_path / "t")
    assert read_table(tmp_path / "t", ignore="t")[0].n.tolist() == list(range(3000))


def test_parquet_categories_are_judged_by_the_rows_that_have_them(tmp_path):
    frame = pd.DataFrame({"a": pd.Categorical(["2", None, " 1", "2"], ["x", " 1", "2"]), "y": ["p", None, "q", "p"]})
    frame.assign(tags=[[1], None, [2], []]).to_parquet(tmp_path / "t", row_group_size=2)
    assert read_table(tmp_path / "t", "y", ignore="tags")[0].a.tolist() == [2, 1, 2]
    with pytest.raises(ValueError, match=r"'tags' holds list.*`ignore`"):
        read_table(tmp_path / "t", "y")
    pd.DataFrame({"a": ["1", "1", "1", "x"], "y": 0}).to_parquet(tmp_path / "t")
    with pytest.raises(ValueError, match="row 4 below the header has 'x'"):
        read_table(tmp_path / "t")


@pytest.mark.parametrize("index", [["customer"], ["customer", "month"]])
def test_an_index_that_pandas_has_stored_is_neither_a_feature_nor_the_labels(tmp_path, index):
    table = pd.DataFrame(
        {"customer": list("dcba"), "month": [3, 1, 2, 1], "owed": [1.5, 2, 3, 4], "late": [0, 1, 1, 0]}
    )
    table.set_index(index).to_parquet(tmp_path / "t.parquet")
    (X, y), theirs = read_table(tmp_path / "t.parquet"), pd.read_parquet(tmp_path / "t.parquet")
    assert [*X, y.name] == list(theirs) and y.tolist() == [0, 1, 1, 0]
    assert read_table(tmp_path / "t.parquet", target="customer")[1].tolist() == list("dcba")
