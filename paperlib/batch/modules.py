"""The user's own modules that a notebook imports, directly or through each other."""

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

_MAGIC = re.compile(r"^(\s*)[%!].*", re.MULTILINE)  # IPython's lines, which are not Python
_INSTALLED = {"site-packages", "dist-packages"}


class Modules(NamedTuple):
    """Files, by their paths from the folder that they are imported from."""

    beside: dict[str, bytes]  # those that travel with the job, and are importable there
    elsewhere: dict[str, bytes]  # those that the kernel finds where they are, as through PYTHONPATH


def local_modules(cells: Iterable[str], folders: Sequence[Path], values: Iterable[object] = ()) -> Modules:
    """Follow the imports of these cells. A module is beside the job if it is in one of `folders`.

    A notebook may add to `sys.path`, so any folder that its code or its parameters' `values` name is searched too.
    """
    found, todo = Modules({}, {}), list(cells)
    words = [*values, *(node.value for cell in todo for node in _nodes(cell) if isinstance(node, ast.Constant))]
    named = [Path(word) for word in words if isinstance(word, str) and os.path.isabs(word) and os.path.isdir(word)]
    seen = {"paperlib", "treeproof", *sys.stdlib_module_names}
    while todo:
        for name in sorted(set(_imports(todo.pop())) - seen):
            seen.add(name)
            beside = _in_folders(name, folders)
            if not (path := beside or _in_folders(name, named) or _importable(name)):
                continue
            pattern = "*" if beside and (path / "__init__.py").is_file() else "*.py"  # a package may hold data
            for file in sorted(path.rglob(pattern)) if path.is_dir() else [path]:
                if file.is_file() and "__pycache__" not in file.parts:
                    content = file.read_bytes()
                    (found.beside if beside else found.elsewhere)[file.relative_to(path.parent).as_posix()] = content
                    todo += [content.decode("utf-8-sig", "replace")] * (file.suffix == ".py")
    return found


def _nodes(code: str) -> list[ast.AST]:
    for text in (code, _MAGIC.sub(r"\1pass", code)):
        with suppress(SyntaxError, ValueError):  # the job itself will report it
            return list(ast.walk(ast.parse(text)))
    return []


def _imports(code: str) -> Iterator[str]:
    for node in _nodes(code):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _in_folders(name: str, folders: Sequence[Path]) -> Path | None:
    """As Python looks: for a package or a module in any of the folders, and only then for a bare folder of modules."""
    for folder in folders:
        if (folder / name / "__init__.py").is_file():
            return folder / name
        if (folder / f"{name}.py").is_file():
            return folder / f"{name}.py"
    return next((folder / name for folder in folders if any((folder / name).glob("*.py"))), None)


def _importable(name: str) -> Path | None:
    """Where Python finds a module, unless that is among the installed libraries."""
    with suppress(ValueError):  # a module that was made in memory has no spec
        if (spec := find_spec(name)) and spec.has_location and spec.origin:
            path = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
            return None if _INSTALLED & set(path.parts) else path
    return None
