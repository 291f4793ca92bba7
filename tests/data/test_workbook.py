"""What is particular to Excel's workbooks."""

import numpy as np
import pytest

from paperlib import read_table
from paperlib.data.raw import LIMITS
from tests.support.table_files import sheet


def test_a_number_that_a_workbook_stores_is_not_parsed_again(tmp_path):
    rows = [["a", "b", "c", "y"], [2.125, "0,5", 4.375, 0], ["?", "1,75", "1.250,5", 1], [10.625, "3", -999, 0]]
    for options in ({}, {"decimal": ","}):
        found, _ = read_table(sheet(tmp_path, rows), missing=["-999"], **options)
        np.testing.assert_array_equal(found, [[2.125, 0.5, 4.375], [np.nan, 1.75, 1250.5], [10.625, 3, np.nan]])


def test_a_stored_number_is_no_evidence_for_a_decimal_mark(tmp_path):
    for rows in ([[0.5, "1,250", 0], ["n/a", "2,500", 1]], [[1, "1,250", 0], [2, 0.5, 1]]):
        with pytest.raises(ValueError, match=r"'1,250' may have.*`decimal`"):
            read_table(sheet(tmp_path, [["a", "b", "y"], *rows]))


def test_formatted_empty_cells_do_not_count_towards_the_limit(tmp_path, monkeypatch):
    monkeypatch.setitem(LIMITS, "cells", 9)
    rows = [["a", "b", "y"], [1, 2, 0], [3, 4, 1]]
    found, _ = read_table(sheet(tmp_path, rows, ["XFD1", "XFD3", "XFD1048576"]))
    assert found.to_dict("list") == {"a": [1, 3], "b": [2, 4]}
    with pytest.raises(ValueError, match="limit of 9 cells"):
        read_table(sheet(tmp_path, [*rows, [5, 6, 0]]))
