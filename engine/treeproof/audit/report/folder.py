"""The folder that an audit writes to."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from treeproof._support.documents import read_document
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


def matched_files(threat_file: str | Path) -> list[Path]:
    """The models that a threat's file names among its properties, which are inputs too. The audit checks the rest."""
    listed = read_document(threat_file).get("properties")
    entries = (entry for entry in (listed if isinstance(listed, list) else [listed]) if isinstance(entry, Mapping))
    paths = (Path(threat_file).parent / str(entry["matches"]) for entry in entries if "matches" in entry)
    return [path for path in paths if path.is_file()]


def remove_staging(path: Path) -> None:
    """Delete the temporary folders of audits that were killed. They have a random name, and only an audit's files."""
    for folder in path.glob(STAGING + "[a-z0-9_]" * 8):
        is_folder = folder.is_dir() and not folder.is_symlink()
        if is_folder and all(file.is_file() and file.name in (*ALWAYS_WRITTEN, *MODELS) for file in folder.iterdir()):
            shutil.rmtree(folder)
