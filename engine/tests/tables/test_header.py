"""Finding the header below titles, and with blank names."""

import csv

import pytest

from engine.tests.support.table_files import sheet, write
from treeproof import read_table

BODY = "ann,red,3,t,no\nbob,blue,4,v,yes\ncy,red,5,t,no\n"


@pytest.mark.parametrize("above", ["", "Clients\n\n", "Clients,,,,\nExported,2024-03-01,,,\n,,,,\n", ",,Clients,,\n"])
@pytest.mark.parametrize("header", ["name,colour,,,y", ",colour,,,y", "name,,n,,y", "name,colour,n,,", "a,b,c,d,e"])
def test_a_header_with_blank_names_is_the_header(above, header, tmp_path):
    text = f"{above}{header}\n{BODY}"
    for path in (write(tmp_path, text), sheet(tmp_path, csv.reader(text.splitlines()))):
        found, y = read_table(path)
        assert [*found, y.name] == [name or f"Unnamed: {j}" for j, name in enumerate(header.split(","))]
        assert found.iloc[:, 0].tolist() == ["ann", "bob", "cy"]


@pytest.mark.parametrize("title", ["Sales,,,", "Exported,today,,", "Sales,,,Page 1"])
def test_years_under_a_title_are_names(title, tmp_path):
    text = f"{title}\nshop,2022,2023,y\nann,5,9,0\nbob,7,2,1\n"
    assert list(read_table(write(tmp_path, text))[0]) == ["shop", "2022", "2023"]


@pytest.mark.parametrize("text", ["name,,,y\nann,red,s,no\nbob,blue,u,yes\n", f"name,colour,,,\n{BODY}"])
def test_a_header_that_may_be_either_of_two_rows_is_asked_for(text, tmp_path):
    with pytest.raises(ValueError, match="option `header` to 1 or 2"):
        read_table(write(tmp_path, text))
    assert read_table(write(tmp_path, text), header=1)[0]["name"][0] == "ann"
