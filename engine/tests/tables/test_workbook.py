"""What is particular to Excel's workbooks."""

import re
import zipfile

import numpy as np
import pytest

from engine.tests.support.table_files import sheet
from treeproof import read_table
from treeproof.tables.io.raw import LIMITS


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


def test_a_formula_without_a_stored_value_is_no_blank(tmp_path):
    path = sheet(tmp_path, [["net", "gross", "y"], [100, 119, 0], [200, "=A3*1.19", 1]])
    with pytest.raises(ValueError, match=r"'gross' has a formula in cell B3.*recalculate"):
        read_table(path)
    assert read_table(path, ignore=["gross"])[0].net.tolist() == [100, 200]

    with zipfile.ZipFile(path) as saved, zipfile.ZipFile(tmp_path / "worked.xlsx", "w") as worked:
        for name in saved.namelist():  # as a spreadsheet saves it
            worked.writestr(name, re.sub(rb"</f><v ?/>|</f><v></v>", b"</f><v>238</v>", saved.read(name)))
    assert read_table(tmp_path / "worked.xlsx")[0].gross.tolist() == [119, 238]


def test_a_second_row_of_names_is_pointed_out(tmp_path):
    rows = [["X1", "X2", "Y"], ["limit", "age", "default"], *([k * 100, 20 + k, k % 2] for k in range(40))]
    with pytest.raises(ValueError, match="set the option `header` to 2"):
        read_table(sheet(tmp_path, rows))
    assert list(read_table(sheet(tmp_path, rows), header=2)[0]) == ["limit", "age"]
