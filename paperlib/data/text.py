"""From bytes to text."""

from typing import NamedTuple

import chardet

# A few accented words cannot tell code pages apart, so Western Europe's is the only one that is detected.
ENCODINGS = [
    *("ascii", "utf_8", "utf_8_sig", "cp1252"),
    *("utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"),
]


class Decoded(NamedTuple):
    text: str  # without a byte-order mark
    encoding: str


def decode(content: bytes, encoding: str | None = None) -> Decoded:
    """Without an `encoding`, it is detected from all of the content, whose only accent may be in the last row."""
    used = encoding or chardet.detect(content, include_encodings=ENCODINGS, max_bytes=len(content) + 1)["encoding"]
    if used is None:
        raise ValueError("This is not in a known format. If it is text, set the option `encoding`.")
    try:
        return Decoded(content.decode(used).removeprefix("\ufeff"), used)
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"The file cannot be read as {used!r} ({error}). Set the option `encoding`.") from None
