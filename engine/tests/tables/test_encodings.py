"""Telling a text's encoding."""

import pytest

from engine.tests.support.table_files import write
from treeproof import read_table
from treeproof.tables.io.sniffing import decode_text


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
