"""Where the compendium's notebooks, plans and results are."""

from collections.abc import Iterable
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
