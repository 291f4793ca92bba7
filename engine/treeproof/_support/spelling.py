"""Matching words that are spelt differently. The command line uses this, so it imports only the standard library."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

WHITESPACE = " \t\r\n\0\u00a0\u202f\u3000\u200b\ufeff"
FLAGS = {"true": True, "false": False}


def did_you_mean(word: Any, known: Iterable[Any]) -> str:
    """A hint to end a message with, if one of the known words is close."""
    spelt = {str(other).lower(): other for other in known}
    return "".join(
        f"; did you mean {spelt[near]!r}?" for near in difflib.get_close_matches(str(word).lower(), spelt, 1)
    )


def fold(word: Any) -> str:
    """Normalise a word's case, spacing and Unicode form, so that its different spellings compare equal."""
    return " ".join(unicodedata.normalize("NFKC", str(word)).casefold().strip(WHITESPACE).split())


def exported_name(name: Any) -> str:
    """A column's name in a model that we write for LightGBM, whose dump for SHAP escapes no quotes or backslashes."""
    return re.sub(r'[\s"\\]', "_", str(name))


def trainable_name(name: Any) -> str:
    """`exported_name` without JSON's other punctuation too, which LightGBM reads in a model but refuses to train on."""
    return re.sub(r"[,:\[\]{}]", "_", exported_name(name))


def spelt_as(word: Any, known: Iterable[Any]) -> Any:
    """The one of `known` that `word` is a spelling of, or else `word`."""
    return as_known([word], list(known), ())[0]


def as_known(words: list[Any], known: Sequence[Any], missing: Sequence[str]) -> list[Any]:
    """`spelt_as` for many words, where "1.0" and "TRUE" are spellings of 1. An unknown one in `missing` gives None."""

    def key(word: Any) -> Any:
        text = fold(word)
        try:
            if re.fullmatch(r"-?\d+", text):  # as floats, long ids would equal their neighbours
                return int(text)
            return float(FLAGS.get(text, text.replace(",", "."))) if text != "nan" else text
        except ValueError:
            return text

    found = dict[int, Any]()
    for spell in (str, lambda word: str(word).strip(WHITESPACE), key):  # from the nearest spelling to the loosest
        counts = Counter(map(spell, known))
        meant = {spell(k): k for k in known if counts[spell(k)] == 1}
        found |= {i: meant[spell(w)] for i, w in enumerate(words) if i not in found and spell(w) in meant}
    return [found.get(i, None if fold(w) in missing else w) for i, w in enumerate(words)]
