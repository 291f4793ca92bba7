"""Tables as people save them give the clean file's result, or a message that names the cause."""

import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest

from engine.tests.support.table_files import write
from treeproof import read_table
from treeproof.tables.io.raw import LIMITS

CLEAN = """age,income,rate,region,member,default
34,52000.5,0.125,north,true,no
51,1234567.25,1.5,Zürich,false,yes
29,,0.3,north,true,no
42,18000,-2.25,north,false,yes
,7300.75,0.05,,true,no
60,91000,3.75,"São Paulo, SP",false,yes
"""
X = pd.DataFrame(
    {
        "age": pd.array([34, 51, 29, 42, None, 60], "Int64"),
        "income": [52000.5, 1234567.25, np.nan, 18000, 7300.75, 91000],
        "rate": [0.125, 1.5, 0.3, -2.25, 0.05, 3.75],
        "region": pd.Categorical(["north", "Zürich", "north", "north", None, "São Paulo, SP"]),
        "member": [True, False] * 3,
    }
)
WHOLE = X.assign(default=["no", "yes"] * 3)
GERMAN = WHOLE.to_csv(sep=";", decimal=",", index=False)
SAME = {
    "clean": CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": WHOLE.to_csv(sep="\t", index=False),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234567,25", "1.234.567,25").replace("18000,0", "18.000"),
    "thousands commas": CLEAN.replace("1234567.25", '"1,234,567.25"'),
    "title": "Loans, March\n\n" + CLEAN,
    "padded title": "Loans,,,,,\nExported,2024-03-01,,,,\n,,,,,\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("no\n51", "no\n\n  \n,,,,,\n51") + ",,,,,\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",north", ", north ").replace("age,", " age , ").replace(",1.5", ", 1.5"),
    "case": CLEAN.replace("0.3,north,true", "0.3,NORTH,TRUE").replace("default", "Default"),
    "missing": CLEAN.replace("29,,", "29,?,").replace("\n,7300.75,0.05,,", "\nNA,7300.75,0.05,n/a,"),
    "spelt numbers": CLEAN.replace("34,", "34.0,").replace("18000", "1.8E4").replace("-2", "−2"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
}


def assert_clean(path, **options):
    found, y = read_table(path, target="default", **options)
    pd.testing.assert_frame_equal(found, X, check_exact=True)
    assert y.tolist() == ["no", "yes"] * 3


@pytest.mark.parametrize("variant", SAME)
def test_text_variants(variant, tmp_path):
    assert_clean(write(tmp_path, SAME[variant]))


def test_encodings(tmp_path):
    for encoding in ("utf-8-sig", "utf-16", "utf-16-le"):
        assert_clean(write(tmp_path, CLEAN.encode(encoding)))
    with pytest.warns(UserWarning, match="read as cp1252.*`encoding`"):
        assert_clean(write(tmp_path, CLEAN.encode("cp1252")))
    assert_clean(write(tmp_path, CLEAN.encode("cp850")), encoding="cp850")


def test_other_formats(tmp_path):
    for suffix, module in {"gz": gzip, "BZ2": bz2, "xz": lzma}.items():
        assert_clean(write(tmp_path, module.compress(CLEAN.encode()), f"loans.csv.{suffix}"))
    with zipfile.ZipFile(tmp_path / "loans.zip", "w") as archive:
        archive.writestr("loans.csv", CLEAN)
    WHOLE.set_axis(list("abcdef")).to_parquet(tmp_path / "loans.parquet")
    with pd.ExcelWriter(tmp_path / "loans.xlsx") as book:
        pd.DataFrame(columns=["Read me"]).to_excel(book, sheet_name="About", index=False)
        pd.DataFrame(columns=["Loans in March"]).to_excel(book, sheet_name="Rows", index=False)
        WHOLE.to_excel(book, sheet_name="Rows", index=False, startrow=2, startcol=1, na_rep="?")
    for suffix in ("zip", "parquet", "xlsx"):
        assert_clean(tmp_path / f"loans.{suffix}")
    with pd.ExcelWriter(tmp_path / "loans.xlsx", mode="a") as book:
        WHOLE[:3].to_excel(book, sheet_name="Older", index=False)
    with pytest.raises(ValueError, match=r"'Older'.*`sheet`"):
        read_table(tmp_path / "loans.xlsx")
    assert_clean(tmp_path / "loans.xlsx", sheet="rows")


@pytest.mark.parametrize(
    ("content", "message", "options", "values"),
    [
        ("a;y\n1,234;0\n5,678;1\n", "'1,234' may have.*`decimal`", {"decimal": ","}, [1.234, 5.678]),
        ("a;y\n1.234;0\n5.678;1\n", "'1.234' may have.*`decimal`", {"decimal": ","}, [1234, 5678]),
        ("a,y\n1,0\n2,1\n-,1\n", "row 3 below the header has '-'.*`missing`", {"missing": ["-"]}, [1, 2, pd.NA]),
        ("a,y\n1,0\n2,1\n3+,1\n", "'3\\+'.*`categorical`", {"categorical": ["a"]}, ["1", "2", "3+"]),
        ("by,me\na,y\n1,0\n2,1\n", "no column 'y'|should hold numbers", {"header": 2}, [1, 2]),
        ("a:y\n1:0\n2:1\n", "no column 'y'|`sep`", {"sep": ":"}, [1, 2]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(content, message, options, values, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_table(write(tmp_path, content), "y")
    assert read_table(write(tmp_path, content), "y", **options)[0]["a"].tolist() == values


def test_codes_and_options(tmp_path):
    path = write(tmp_path, ",zip,n,grade,y\n0,01234,1,a,0\n1,99501,-999,A,1\n")
    found, _ = read_table(path, ignore=["Unnamed: 0"], continuous=["n"], categorical=["grade"])
    assert found.to_dict("list") == {"zip": ["01234", "99501"], "n": [1, -999], "grade": ["a", "A"]}
    assert found.n.dtype == float
    assert read_table(path, missing=["-999"])[0].n.isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("age,default\n", "a header and no rows"),
        (CLEAN.replace("income", "age"), "more than one column named 'age'"),
        (CLEAN.replace("default", "defalt"), "did you mean 'defalt'"),
        (CLEAN.removesuffix(",false,yes\n"), "Row 6 below the header has 4 cells, not 6"),
        (CLEAN[:-15], "Line 7 opens a quote that is not closed"),
        (CLEAN.replace("true,no\n42", "true,\n42"), "no label in row 3"),
        (CLEAN.replace("18000", "#DIV/0!"), "'income' should hold numbers, but row 4"),
        ("1.5,2,0\n2.5,3,1\n", "no header"),
        (b"PAR1 and no more", "Parquet file is damaged"),
        (b"PK\x03\x04 and no more", "workbook is damaged"),
        (b"\xd0\xcf\x11\xe0", r"\.xls"),
    ],
)
def test_bad_tables(content, message, tmp_path):
    with pytest.raises(ValueError, match=f"loans.csv: .*{message}"):
        read_table(write(tmp_path, content), "default")


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setitem(LIMITS, "bytes", 1000)
    for path in (write(tmp_path, CLEAN * 9), write(tmp_path, gzip.compress(CLEAN.encode() * 9), "loans.gz")):
        with pytest.raises(ValueError, match="limit of 1,000 bytes"):
            read_table(path)
    with pytest.raises(ValueError, match="cannot be unpacked"):
        read_table(write(tmp_path, gzip.compress(CLEAN.encode())[:-20], "loans.gz"))


@pytest.mark.filterwarnings("ignore:.*was read as")
def test_damaged_tables_give_a_table_or_a_message(tmp_path):
    rng, refused = np.random.default_rng(0), 0
    WHOLE.to_parquet(tmp_path / "whole")
    for content in [CLEAN.encode(), GERMAN.encode(), (tmp_path / "whole").read_bytes()] * 50:
        at, noise = rng.integers(len(content)), bytes(rng.choice(list(b'\0\n\r",;.- 1e\xff'), 2).tolist())
        try:
            found, y = read_table(write(tmp_path, content[:at] + noise + content[at + rng.choice([2, 30, 9999]) :]))
            assert len(found) == len(y) > 0
        except ValueError as error:
            assert "loans.csv: " in str(error)
            refused += 1
    assert 20 < refused < 140
