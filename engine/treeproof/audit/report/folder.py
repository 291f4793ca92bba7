"""The folder that an audit writes to."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from treeproof._support.folders import OutputFolder

NOTEBOOK = "audit.ipynb"
MODELS = "hardened.txt", *(f"recommended.{suffix}" for suffix in ("txt", "json", "cbm", "skops", "pkl"))
STAGING = ".partial-"  # starts the name of the temporary folder in which the files are written first
ALWAYS_WRITTEN = "report.html", "rows.csv", "summary.json", NOTEBOOK


def audit_folder(path: str | Path) -> OutputFolder:
    return OutputFolder(path, "audit")


def check_folder(path: Path, inputs: Sequence[Path], harden: bool) -> None:
    """Refuse a folder in which the command would replace a file of the user's, or one of its own `inputs`."""
    names = [*ALWAYS_WRITTEN, *MODELS] if harden else list(ALWAYS_WRITTEN)
    for file in (path / name for name in names):
        if file.exists() and any(map(file.samefile, inputs)):
            raise ValueError(f"The audit would overwrite its own input {str(file)!r}. Choose another --out.")
    audit_folder(path).check(names)


def remove_staging(path: Path) -> None:
    """Delete the temporary folders of audits that were killed. They have a random name, and only an audit's files."""
    for folder in path.glob(STAGING + "[a-z0-9_]" * 8):
        is_folder = folder.is_dir() and not folder.is_symlink()
        if is_folder and all(file.is_file() and file.name in (*ALWAYS_WRITTEN, *MODELS) for file in folder.iterdir()):
            shutil.rmtree(folder)
