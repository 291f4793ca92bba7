"""Unpacking a table's file, and handing it to the reader of its format."""

import bz2
import gzip
import io
import lzma
import warnings
import zipfile
from pathlib import Path
from typing import Any

import pyarrow as pa

from treeproof.tables.io.delimited import read_csv
from treeproof.tables.io.parquet import read_parquet
from treeproof.tables.io.raw import LIMITS, RawTable, check_size
from treeproof.tables.io.sniffing import FALLBACK_ENCODING, decode_text
from treeproof.tables.io.workbook import read_workbook


class GuessedEncodingWarning(UserWarning):
    """A file is not Unicode, and does not say which code page it is in."""


def read_raw(path: Path, sep: str | None, encoding: str | None, header: int | None, sheet: str | None) -> RawTable:
    """Read a file in the format that its first bytes show. The options are those of `read_table`."""
    content = _decompressed(path)
    if content.startswith(b"PAR1"):
        return read_parquet(content)
    if content.startswith(b"PK\x03\x04"):
        return read_workbook(content, sheet, header)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("This is an old (.xls) or password-protected workbook. Save it as .xlsx or CSV.")
    text, used = decode_text(content, encoding)
    if is_guessed := not encoding and used == FALLBACK_ENCODING:
        warnings.warn(
            f"{path.name} was read as cp1252. If letters look wrong, set the option `encoding`.",
            GuessedEncodingWarning,
            stacklevel=2,
        )
    content = text.encode()
    del text  # a large file would otherwise be held three times over
    return read_csv(content, sep, header)._replace(is_encoding_guessed=is_guessed)


def _open_only_member(path: Path) -> Any:
    archive = zipfile.ZipFile(path)
    members = [m for m in archive.namelist() if not m.endswith("/") and not m.startswith("__MACOSX")]
    if len(members) != 1:
        raise ValueError(f"The archive holds {len(members)} files. Unpack it, and name the table.")
    return archive.open(members[0])


def _decompressed(path: Path) -> bytes:
    check_size(path.stat().st_size, "bytes")
    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _open_only_member}
    openers[".zst"] = lambda path: pa.input_stream(path, "zstd")
    if not (opener := openers.get(path.suffix.lower())):
        return path.read_bytes()
    content = io.BytesIO()
    try:
        with opener(path) as file:
            while content.tell() <= LIMITS["bytes"] and content.write(file.read(1 << 24)):
                pass
    except Exception as error:  # each decompressor has errors of its own
        raise ValueError(f"The file cannot be unpacked: {error}") from None
    check_size(content.tell(), "bytes")
    return content.getvalue()
