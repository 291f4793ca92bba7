"""The folder that an audit writes to, and which of the files in it an earlier audit wrote."""

import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from paperlib.folders import OutputFolder

HARDENED, NOTEBOOK = "hardened.txt", "audit.ipynb"
STAGING = ".partial-"  # starts the name of the temporary folder in which the files are written first
# In a folder without a record, each of an audit's files is recognised by these bytes near its start.
_MARKS = {
    "report.html": (b"default-src 'none'; img-src data:;", b"<title>Audit of "),
    "rows.csv": (b'"row","verdict","label","prediction","prediction_under_attack","changes"',),
    "summary.json": (b'"format_version": 1', b'"robust_accuracy"', b'"verdicts"'),
    NOTEBOOK: (b'"injected-parameters"', b"from paperlib.audit"),
}


def audit_folder(path: str | Path) -> OutputFolder:
    return OutputFolder(path, "audit", _recognise)


def check_folder(path: Path, inputs: Sequence[Path], harden: bool) -> None:
    """Refuse a folder in which the command would replace a file of the user's, or one of its own `inputs`."""
    names = [*_MARKS, HARDENED] if harden else list(_MARKS)
    for file in (path / name for name in names):
        if file.exists() and any(map(file.samefile, inputs)):
            raise ValueError(f"The audit would overwrite its own input {str(file)!r}. Choose another --out.")
    audit_folder(path).check(names)


def remove_staging(path: Path) -> None:
    """Delete the temporary folders of audits that were killed. They have a random name, and only an audit's files."""
    for folder in path.glob(STAGING + "[a-z0-9_]" * 8):
        is_folder = folder.is_dir() and not folder.is_symlink()
        if is_folder and all(file.is_file() and file.name in (*_MARKS, HARDENED) for file in folder.iterdir()):
            shutil.rmtree(folder)


def _recognise(path: Path) -> Iterator[str]:
    found = [name for name, marks in _MARKS.items() if _has(path / name, marks)]
    yield from found
    if "summary.json" not in found:
        return
    # A hardened model may be left from an audit before the last. Unlike LightGBM's own, it has no training settings.
    if _has(path / HARDENED, (b"tree\nversion=",)) and (
        b'"file": "hardened.txt"' in (path / "summary.json").read_bytes()
        or re.search(rb"\nparameters:\n\[categorical_feature: [\d,]*\]\s+end of", (path / HARDENED).read_bytes())
    ):
        yield HARDENED


def _has(file: Path, marks: tuple[bytes, ...]) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as opened:
        start = opened.read(1 << 20)
    return all(mark in start for mark in marks)
