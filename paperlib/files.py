"""Where the compendium's notebooks, plans and results are, what is installed, and how any file is written."""

import os
import uuid
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

_PACKAGE = Path(__file__).parent

# A wheel carries the compendium inside the package; a checkout has it beside the package.
HOME = _PACKAGE / "compendium" if (_PACKAGE / "compendium").is_dir() else _PACKAGE.parent


def find_compendium(path: str, folders: Iterable[Path]) -> Path:
    """The first of `folders` that is a copy of the compendium and holds `path`, or else the installed compendium."""
    return next((top for top in folders if (top / "notebooks").is_dir() and (top / path).exists()), HOME)


def locate(path: str) -> Path:
    """One of the compendium's files. A copy from `paperlib init` comes first, seen from its top or from notebooks/."""
    return find_compendium(path, [Path.cwd(), Path.cwd().parent]) / path


def installed_version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:  # such as xgboost, when it was installed as xgboost-cpu
        return None


def write_whole(path: str | Path, content: str | bytes) -> None:
    """Write a file so that a crash or a full disk leaves the old content or the new, never a part."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(folder: Path) -> None:
    """Delete what `write_whole` left in a folder when it was killed. A user's own `*.partial` files stay."""
    for partial in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
        partial.unlink(missing_ok=True)
