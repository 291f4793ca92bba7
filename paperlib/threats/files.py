"""Threat files, in YAML or JSON. The schemas here check only the keys; the threats check the values."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from paperlib.data.spelling import did_you_mean
from paperlib.threats.base import Threat
from paperlib.threats.documents import read_document
from paperlib.threats.regions import Ball, Box
from paperlib.threats.rules import Rules
from paperlib.threats.validation import Schema, error_prefix, require, show

VERSION = 1


class _File(Schema):
    labels: Any = None
    version: Any = VERSION


class _BallArguments(Schema, title="'ball'"):
    radius: Any
    norm: Any = "inf"
    scale: Any = None
    labels: Any = None


class _BallFile(_File, title="A file with 'ball'"):
    ball: Any

    def threat(self) -> Threat:
        arguments = self.ball if isinstance(self.ball, Mapping) else {"radius": self.ball}
        _BallArguments.read(arguments)
        if "labels" in arguments and self.labels is not None:
            raise ValueError("'labels' is given twice: inside 'ball' and beside it.")
        return Ball(**{"labels": self.labels, **arguments})


class _BoxFile(_File, title="A file with 'box'"):
    box: Any
    one_hot: Any = ()
    stretch: Any = 1.0

    def threat(self) -> Threat:
        return Box(self.box, self.labels, self.one_hot, self.stretch)


class _RulesFile(_File, title="A file with 'rules'"):
    rules: Any
    budget: Any

    def threat(self) -> Threat:
        return Rules(self.rules, self.budget, self.labels)


_KINDS: dict[str, Any] = {"ball": _BallFile, "box": _BoxFile, "rules": _RulesFile}


def load_threat(path: str | Path) -> Threat:
    """Read a threat from a file that has one of the keys `ball`, `box` or `rules`.

    Parameters
    ----------
    path : str or Path
        A `.json` file is read as JSON, and any other as YAML. docs/threats.md describes the keys.

    Returns
    -------
    Ball, Box or Rules
        The threat. Wrong content raises a ValueError that names the file and the cause.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from paperlib import load_threat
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
            raise ValueError(f"The file has version {show(version)}, but this paperlib reads version {VERSION}.")
        if len(kinds := [kind for kind in _KINDS if kind in entry]) != 1:
            hint = "" if kinds else next(filter(None, (did_you_mean(key, _KINDS) for key in entry)), "")
            found = " and ".join(kinds) or "none"
            raise ValueError(f"A threat file has exactly one of the keys {keys}; this has {found}{hint or '.'}")
        return _KINDS[kinds[0]].read(entry).threat()
