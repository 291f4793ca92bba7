"""Numbers come back to the last bit, with or without a currency or percent sign."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from engine.tests.support.table_files import column, sheet, write
from treeproof import read_table
from treeproof.tables.io.reading import TableFile


def test_floats_come_back_to_the_last_bit(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).lognormal(0, 9, (300, 3)), columns=["a", "b", "y"])
    for options in ({}, {"sep": ";", "decimal": ","}):
        found, _ = read_table(write(tmp_path, frame.to_csv(index=False, **options)))
        assert (found == frame[["a", "b"]]).all(axis=None)


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["$68,644.57", "-$5", "$-5", "($5.00)", "$ (1,000.50)", "7"], [68644.57, -5, -5, -5, -1000.5, 7]),
        (["1.234,50 €", "-3\u00a0€", "(0,25 €)", "?"], [1234.5, -3, -0.25, np.nan]),
        (["£ 12", "£3"], [12, 3]),
        (["R$ 1.200,00", "R$ 5"], [1200, 5]),
        (["₹12,34,567.50", "₹5"], [1234567.5, 5]),
        (["33%", "-7%", "0", "110%", "1.1%", ""], [0.33, -0.07, 0, 1.1, 0.011, np.nan]),
        (["33,5 %", "%4", "(2 %)"], [0.335, 0.04, -0.02]),
    ],
)
def test_amounts_are_numbers_and_equal_a_workbook_s(written, values, tmp_path):
    found = read_table(column(tmp_path, written))[0]
    np.testing.assert_array_equal(found.a, values)
    stored = [["a", "y"], *([None if np.isnan(value) else value, 0] for value in values)]
    pd.testing.assert_frame_equal(found, read_table(sheet(tmp_path, stored))[0], check_exact=True)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (["$5", "$6", "7 €"], r"mixes currencies: it has '\$5' and '7 €'.*`categorical`"),
        (["US$5", "CA$6"], "mixes currencies"),
        (["0.5", "33%"], "mixes percentages with other numbers: it has '33%' and '0.5'"),
        (["$5", "5%"], "mixes percentages"),
        (["1.250 €", "3.500 €"], "'1.250 €' may have.*`decimal`"),
        (["$5", "$6", "-$-7"], "row 3 below the header"),
        (["5%", "6%", "$7%"], "row 3 below the header"),
    ],
)
def test_ambiguous_amounts_name_the_cause(written, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_table(column(tmp_path, written))
    assert read_table(column(tmp_path, written), categorical="a")[0].a.tolist() == written


def test_amounts_stay_text_as_categories_of_a_model_as_labels_and_as_ranges(tmp_path):
    path = column(tmp_path, ["5%", "10%", "5%"])
    assert TableFile(path).column("a", "number", ["10%", "5%"]).tolist() == ["5%", "10%", "5%"]
    assert read_table(path, "a")[1].tolist() == ["5%", "10%", "5%"]
    tiers = ["$", "$$", "$0-$10", "<5%"]
    assert read_table(column(tmp_path, tiers))[0].a.tolist() == tiers


@pytest.mark.parametrize("gap", [[], [None]])
def test_whole_numbers_beyond_floats_come_back_exactly(gap, tmp_path):
    times = [1_700_000_000_123_456_789, 2**53 + 1, -(2**63), 7, *gap]
    written = ["+1,700,000,000,123,456,789", f"{2**53 + 1}.0", -(2**63), 7, *["NA"] * len(gap)]
    pq.write_table(pa.table({"a": times, "y": [0] * len(times)}), tmp_path / "t")
    expected = pd.Series(pd.array(times, "Int64"), name="a").astype("Int64" if gap else "int64")
    for path in (column(tmp_path, written), tmp_path / "t"):
        found = read_table(path, missing=["-999"])[0].a
        assert found.dtype == expected.dtype and found.tolist() == expected.tolist()
        assert read_table(path, continuous="a")[0].a.dtype == float
    assert read_table(column(tmp_path, [2**70, 1]))[0].a.tolist() == [2.0**70, 1]
    assert TableFile(column(tmp_path, [2**53 + 1])).column("a", known=[2**53])[0] != 2**53
