"""Threat files: a ball, a box or rules, in YAML or JSON. Keys become arguments, which the threats check."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from paperlib.threats.documents import read_document
from paperlib.threats.language import check_keys, show
from paperlib.threats.regions import Ball, Box
from paperlib.threats.rules import Rules

VERSION = 1
# Each kind of threat, with the keys that it needs beside it and those that it may have.
_KINDS = {"ball": ([], []), "box": ([], ["one_hot", "stretch"]), "rules": (["budget"], [])}


def load_threat(path: str | Path) -> Ball | Box | Rules:
    """Read a file with one of the keys `ball`, `box` or `rules`. Wrong content is a ValueError."""
    entry = read_document(path)
    try:
        return _threat(entry)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _threat(entry: Any) -> Ball | Box | Rules:
    if not isinstance(entry, Mapping):
        raise ValueError(f"A threat file is a mapping with the key ball, box or rules, not {show(entry)}.")
    if (version := entry.get("version", VERSION)) != VERSION or isinstance(version, bool):
        raise ValueError(f"The file has version {show(version)}, but this paperlib reads version {VERSION}.")
    check_keys(entry, "The file", [], [*_KINDS, "budget", "one_hot", "stretch", "labels", "version"])
    kinds = [kind for kind in _KINDS if kind in entry]
    if len(kinds) != 1:
        found = " and ".join(kinds) or "none"
        raise ValueError(f"A threat file has exactly one of the keys ball, box and rules; this has {found}.")
    kind = kinds[0]
    required, optional = _KINDS[kind]
    check_keys(entry, f"A file with {kind!r}", [kind, *required], [*optional, "labels", "version"])
    beside = {key: value for key, value in entry.items() if key not in (kind, "version")}
    if kind == "ball":
        return _ball(entry["ball"], beside.get("labels"))
    return Rules(entry["rules"], **beside) if kind == "rules" else Box(entry["box"], **beside)


def _ball(entry: Any, labels: Any) -> Ball:
    arguments = entry if isinstance(entry, Mapping) else {"radius": entry}
    check_keys(arguments, "'ball'", ["radius"], ["norm", "scale", "labels"])
    if "labels" in arguments and labels is not None:
        raise ValueError("'labels' is given twice: inside 'ball' and beside it.")
    return Ball(**{"labels": labels, **arguments})
