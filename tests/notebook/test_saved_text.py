"""A user's names stay text in what a page saves, for LaTeX and for a spreadsheet."""

import string

import numpy as np
import pandas as pd

from paperlib.experiments import load_results
from paperlib.notebook import Page
from tests.support.latex import needs_latex, typeset


@needs_latex
def test_a_table_compiles_whatever_its_names_are(shown, tmp_path):
    names = [
        "[x] first",
        "*second",
        "R&D 5% #1",
        "a--b",
        r"\input{absent}",
        "two\n\nlines",
        "ε and Ω",
        "森",
        "Łą «é» я",
    ]
    rows = pd.DataFrame({"a & b": -0.5, "gap": np.nan}, [*names, string.punctuation])
    Page({"out": str(tmp_path)}).table(rows, caption=f"}} {string.punctuation}\n\nends here", latex="my_board")
    text = " ".join(typeset(tmp_path, tmp_path / "results/my_board/all.tex").split())
    for expected in ["[x] first", "*second", "R&D 5% #1", "a--b", r"\input{absent}", "two lines", "[U+68EE]"]:
        assert expected in text
    assert text.count("−0.500") == len(rows) and "ends here" in text and "nan" not in text


def test_a_name_is_no_formula_in_a_spreadsheet_and_is_read_back(tmp_path):
    rows = pd.DataFrame({"method": ["=1+1", "+AADA", "'=x", "'quoted", "a-b", "2024"], "lead": -0.5})
    Page({"out": str(tmp_path)}).save("mine", rows)
    lines = (tmp_path / "results/mine/all.csv").read_text().splitlines()
    assert lines[1:3] == ["'=1+1,-0.5", "'+AADA,-0.5"]
    pd.testing.assert_frame_equal(load_results("mine", tmp_path / "results"), rows)
