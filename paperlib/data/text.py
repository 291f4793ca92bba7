"""From bytes to text."""

import json
from typing import NamedTuple

from bs4 import UnicodeDammit

WESTERN = "cp1252"  # a few accented words cannot tell code pages apart, so this is the only one that is assumed


class Decoded(NamedTuple):
    text: str  # without a byte-order mark
    encoding: str


def decode(content: bytes, encoding: str | None = None) -> Decoded:
    """Bytes that are valid Unicode are taken for it.

    The statistical detectors are not used: they take UTF-8 with many symbols for a code page, or a table that starts
    with "ID3" for music. `json.detect_encoding` tells the widths of Unicode apart by the first character.
    """
    if encoding:
        try:
            return Decoded(content.decode(encoding).removeprefix("\ufeff"), encoding)
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"The file cannot be read as {encoding!r} ({error}). Set the option `encoding`.") from None
    if not content.lstrip(b"\xef\xbb\xbf\xff\xfe"):  # the library takes an empty result for a failure
        return Decoded("", "utf-8")
    found = UnicodeDammit(content, user_encodings=[json.detect_encoding(content), WESTERN])
    used = found.original_encoding or "utf-8"
    if found.contains_replacement_characters or not used.startswith(("utf", WESTERN)):
        raise ValueError("This is not in a known format. If it is text, set the option `encoding`.")
    return Decoded(found.unicode_markup or "", used)
