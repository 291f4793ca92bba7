"""Tables as people save them give the clean file's result, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import lzma
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from paperlib import read_table
from paperlib.data.raw import LIMITS
from paperlib.data.reading import TableFile
from paperlib.data.sniffing import decode_text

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


def write(tmp_path, content, name="loans.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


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


def test_floats_come_back_to_the_last_bit(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).lognormal(0, 9, (300, 3)), columns=["a", "b", "y"])
    for options in ({}, {"sep": ";", "decimal": ","}):
        found, _ = read_table(write(tmp_path, frame.to_csv(index=False, **options)))
        assert (found == frame[["a", "b"]]).all(axis=None)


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


def sheet(tmp_path, rows, formatted=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell in formatted:
        book.active[cell].number_format = "0.00"
    book.save(tmp_path / "loans.xlsx")
    return tmp_path / "loans.xlsx"


def column(tmp_path, values):
    return write(tmp_path, "a\ty\n" + "".join(f"{value}\t{i % 2}\n" for i, value in enumerate(values)))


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


def test_a_number_that_a_workbook_stores_is_not_parsed_again(tmp_path):
    rows = [["a", "b", "c", "y"], [2.125, "0,5", 4.375, 0], ["?", "1,75", "1.250,5", 1], [10.625, "3", -999, 0]]
    for options in ({}, {"decimal": ","}):
        found, _ = read_table(sheet(tmp_path, rows), missing=["-999"], **options)
        np.testing.assert_array_equal(found, [[2.125, 0.5, 4.375], [np.nan, 1.75, 1250.5], [10.625, 3, np.nan]])


def test_a_stored_number_is_no_evidence_for_a_decimal_mark(tmp_path):
    for rows in ([[0.5, "1,250", 0], ["n/a", "2,500", 1]], [[1, "1,250", 0], [2, 0.5, 1]]):
        with pytest.raises(ValueError, match=r"'1,250' may have.*`decimal`"):
            read_table(sheet(tmp_path, [["a", "b", "y"], *rows]))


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


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("words", ["north", "Zürich São", "★★★ → ✓ ≥", "€ £ § ± ° ½ ™", "😀 ▲▼", "東京 서울", "Київ"])
@pytest.mark.parametrize("n_rows", [2, 500])
def test_unicode_is_detected_whatever_its_symbols(words, n_rows):
    text = "a,b,y\n" + "".join(f"{word},{word * 3},1\n" for word in words.split() * n_rows)
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"):
        assert decode_text(text.encode(encoding))[0] == text, encoding


@pytest.mark.filterwarnings("ignore:.* was read as cp1252")
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-be"])
@pytest.mark.parametrize("name", ["ID3", "MZ", "BMI", "Größe"])
def test_names_and_padding_that_look_binary_are_text(name, encoding, tmp_path):
    found, _ = read_table(write(tmp_path, f"{name},y\r\ncafé\0\0\0,0\r\ntea\0\0\0\0,1\r\n\x1a".encode(encoding)))
    assert found[name].tolist() == ["café", "tea"]


def test_an_accent_in_the_last_row_decides_and_a_wrong_encoding_is_named():
    text = "a,y\n" + "north,1\n" * 100_000 + "café €,0\n"
    assert decode_text(text.encode())[0] == decode_text(text.encode("cp1252"))[0] == text
    for content, encoding in ((text.encode("cp1252"), "utf-8"), (b"a", "klingon"), (bytes(range(256)), None)):
        with pytest.raises(ValueError, match="`encoding`"):
            decode_text(content, encoding)


def test_formatted_empty_cells_do_not_count_towards_the_limit(tmp_path, monkeypatch):
    monkeypatch.setitem(LIMITS, "cells", 9)
    rows = [["a", "b", "y"], [1, 2, 0], [3, 4, 1]]
    found, _ = read_table(sheet(tmp_path, rows, ["XFD1", "XFD3", "XFD1048576"]))
    assert found.to_dict("list") == {"a": [1, 3], "b": [2, 4]}
    with pytest.raises(ValueError, match="limit of 9 cells"):
        read_table(sheet(tmp_path, [*rows, [5, 6, 0]]))


def test_repeated_text_in_parquet_is_not_written_out_for_each_row(tmp_path):
    n, words = 200_000, ["a" * 2000, "b" * 2000]
    text = pa.DictionaryArray.from_arrays(np.arange(n, dtype="i4") % 2, words)
    pq.write_table(pa.table({"t": text, "y": np.arange(n) % 2}), tmp_path / "t", store_schema=False)
    script = "import sys, paperlib, pyarrow; X, _ = paperlib.read_table(sys.argv[1]); "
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
