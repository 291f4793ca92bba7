"""A quote that is not closed is an error, and quoted cells may hold anything."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from engine.tests.support.table_files import column, write
from treeproof import read_table


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize(
    ("notes", "line"),
    [
        ({3: '"call back'}, 5),
        ({399: '"call back'}, 401),
        ({250: '"call back', 300: '"paid, at last"'}, 252),
        ({3: '"call back', 4: '"call again'}, 5),
        ({3: '"call back', 390: 'a pipe of 5"'}, 5),
        ({250: '"call back', 251: 'a pipe of 5"'}, 252),
        ({1: '"two\nlines"', 8: '"call back'}, 11),
    ],
)
def test_an_open_quote_is_named_by_its_line(notes, line, place, end, tmp_path):
    rows = [["id", "y"], *([str(i), "no" if i % 3 else "yes"] for i in range(400))]
    for i, row in enumerate(rows, -1):
        row.insert(place, notes.get(i, "note" if i < 0 else "seen " + "x" * 1000))
    with pytest.raises(ValueError, match=f"Line {line} opens a quote that is not closed.*call back"):
        read_table(write(tmp_path, "".join(",".join(row) + end for row in rows)), "y")


def test_an_open_quote_in_the_header_or_among_words(tmp_path):
    with pytest.raises(ValueError, match="Line 1 opens a quote"):
        read_table(write(tmp_path, 'a;"b;y\n1;2;0\n3;4;1\n'))
    with pytest.raises(ValueError, match="Line 2 opens a quote that is not closed before line 4"):
        read_table(write(tmp_path, 'y,note\nno,"ask\nyes,fine\nno,nail 5"\n'), "y")


@pytest.mark.parametrize("names", [["y", "note"], ["note", "y"], ["n", "note", "y"], ["n", "y", "note"]])
def test_cells_of_several_lines_are_read_whatever_they_hold(names, tmp_path):
    rng, pieces = (
        np.random.default_rng(0),
        ["Main St", "Springfield", ", ", ", ", "\n", "\n", 'a "big" one', ' 5" nail'],
    )
    notes = ["From " + "".join(rng.choice(pieces, 6)) + " on" for _ in range(2000)]
    frame, text = pd.DataFrame({"n": range(2000), "y": [0, 1] * 1000, "note": notes})[names], io.StringIO()
    csv.writer(text).writerows([names, *frame.to_numpy().tolist()])
    assert read_table(write(tmp_path, text.getvalue()), "y", categorical="note")[0].note.tolist() == notes


def test_a_line_of_a_cell_may_start_with_a_number_that_is_no_label(tmp_path):
    text = "y,note\n" + "0,fine\n1,poor\n" * 30 + '1,"It cost\n2,500 dollars"\n'
    assert read_table(write(tmp_path, text), "y")[0].note.tolist()[59:] == ["poor", "It cost\n2,500 dollars"]


def test_a_stray_quote_inside_a_cell_is_text(tmp_path):
    sizes = ['5"', '7" by 3"', 'about 9"', "none"]
    assert read_table(column(tmp_path, sizes))[0].a.tolist() == sizes
