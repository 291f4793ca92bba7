"""Threat files, in YAML or JSON. A file's keys are a threat's arguments, and the threat checks their values."""

from collections.abc import Mapping
from dataclasses import replace
from inspect import Parameter, signature
from pathlib import Path
from typing import Any

from pydantic import create_model

from treeproof._support.documents import read_document
from treeproof._support.spelling import did_you_mean
from treeproof._support.validation import Schema, error_prefix, require, show
from treeproof.threats.ball import Ball
from treeproof.threats.base import Threat
from treeproof.threats.box import Box
from treeproof.threats.changes.threat import Changes
from treeproof.threats.rules.threat import Rules

VERSION = 1
BESIDE = "version", "properties", "domain"  # keys that are no part of the threat. The last two are for the audit.
# The key that names the kind holds its first argument, and the other arguments stand beside it.
_KINDS = {"changes": Changes, "ball": Ball, "box": Box, "rules": Rules}


def load_threat(path: str | Path) -> Threat:
    """Read a threat from a file that has one of the keys `changes`, `ball`, `box` or `rules`.

    Parameters
    ----------
    path : str or Path
        A `.json` file is read as JSON, and any other as YAML. docs/threats.md describes the keys.

    Returns
    -------
    Changes, Ball, Box or Rules
        The threat. Wrong content raises a ValueError that names the file and the cause.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from treeproof import load_threat
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "threat.yml")
    ...     _ = path.write_text("ball: {radius: 0.1, norm: 2}")
    ...     load_threat(path)
    Ball(radius=0.1, norm=2, scale=None, labels=None)
    """
    entry, keys = read_document(path), ", ".join(_KINDS)
    with error_prefix(f"{path}:"):
        require(isinstance(entry, Mapping), f"A threat file is a mapping with one of the keys {keys}", entry)
        # The version comes first, since a later one may well have other keys.
        if (version := entry.get("version", VERSION)) != VERSION or isinstance(version, bool):
            hint = ", written without quotes" if version == str(VERSION) else ""
            raise ValueError(f"The file has version {show(version)}, but this release reads version {VERSION}{hint}.")
        if len(kinds := [kind for kind in _KINDS if kind in entry]) != 1:
            hint = "" if kinds else next(filter(None, (did_you_mean(key, _KINDS) for key in entry)), "")
            found = " and ".join(kinds) or "none"
            raise ValueError(f"A threat file has exactly one of the keys {keys}; this has {found}{hint or '.'}")
        return _threat(kinds[0], entry)


def _threat(kind: str, entry: Mapping[str, Any]) -> Threat:
    defaults = {name: argument.default for name, argument in signature(_KINDS[kind]).parameters.items()}
    beside = ["labels"] if kind == "ball" else list(defaults)[1:]  # a ball's other arguments go inside it
    _check_keys(
        entry, f"A file with {kind!r}", {kind: None, **{key: defaults[key] for key in beside}, **dict.fromkeys(BESIDE)}
    )
    arguments = {key: entry[key] for key in beside if key in entry}
    if kind == "ball" and isinstance(entry[kind], Mapping):
        _check_keys(entry[kind], "'ball'", defaults)
        if "labels" in entry[kind] and entry.get("labels") is not None:
            raise ValueError("'labels' is given twice: inside 'ball' and beside it.")
        return Ball(**arguments | entry[kind])
    if kind == "box":  # a file writes offsets as lists too, so any pair in it may be some
        box = Box(entry[kind], **arguments)
        return replace(box, ranges={name: tuple(values) for name, values in box.ranges.items()})
    return _KINDS[kind](entry[kind], **arguments)


def _check_keys(entry: Mapping[str, Any], title: str, defaults: Mapping[str, Any]) -> None:
    """Refuse a key that is not in `defaults`, and the lack of one that has no default."""
    fields: dict[str, Any] = {key: (Any, ... if value is Parameter.empty else None) for key, value in defaults.items()}
    create_model(title, __base__=Schema, __cls_kwargs__={"title": title}, **fields).read(entry)
