"""Checking a notebook's parameters, since papermill only warns of a wrong name and never looks at a type."""

import ast
import difflib
import inspect
import json
import linecache
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError

from treeproof.utils import did_you_mean

# A dataset's file in params/ goes to every notebook, whether or not that one uses all of it.
DATASET_KEYS = {"dataset": "str", "target": "str | None", "radius": "float"}
_TYPES = {kind.__name__: kind for kind in (bool, int, float, str, list, dict, object)}


def parameters_cell(notebook: str) -> str:
    cells = json.loads(notebook)["cells"]
    return next(("".join(cell["source"]) for cell in cells if "parameters" in cell["metadata"].get("tags", [])), "")


def declared(source: str) -> dict[str, str]:
    """The type of each name in a parameters cell: its annotation, or else anything."""
    return {name: annotation for name, annotation, _ in _assignments(source)}


def defaults(source: str) -> dict[str, Any]:
    return {name: ast.literal_eval(value) for name, _, value in _assignments(source) if value}


def _assignments(source: str) -> Iterator[tuple[str, str, ast.expr | None]]:
    for line in ast.parse(source).body:
        if isinstance(line, ast.AnnAssign):
            yield ast.unparse(line.target), ast.unparse(line.annotation), line.value
        elif isinstance(line, ast.Assign):
            yield ast.unparse(line.targets[0]), "object", line.value


def check_parameters(values: Mapping[str, Any], types: Mapping[str, str]) -> None:
    """Refuse a name that is not among `types`, and a value of another type."""
    types = DATASET_KEYS | dict(types)
    for name, value in values.items():
        if name not in types:
            raise ValueError(f"There is no parameter {name!r}{did_you_mean(name, types) or '.'}")
        if not _has_type(value, types[name]):
            hint = " YAML reads 1e-3 as text: write 0.001." if "float" in types[name] and "e-" in str(value) else ""
            raise ValueError(f"The parameter {name!r} should be {types[name]}, not {value!r}.{hint}")


def check_namespace(namespace: Mapping[str, Any]) -> None:
    """Check the parameters among a running notebook's variables, which also hold whatever the reader has tried.

    A parameter is annotated with plain types and has a plain value. Another variable counts as a misspelling only
    if both its name and its value would nearly do for a parameter.
    """
    plain = {name: value for name, value in namespace.items() if type(value) in (*_TYPES.values(), type(None))}
    annotations = _annotations(namespace)
    types = {name: kind for name, kind in annotations.items() if set(re.findall(r"\w+", kind)) <= {*_TYPES, "None"}}
    suspects = _set_as_parameters(namespace.get("_ih", ()), types)
    for name, value in plain.items():
        # A name such as seed2 or my_seed is made from a parameter's on purpose.
        others = [known for known in types if not re.search(rf"_{known}|{known}[_\d]", name)]
        nearly = difflib.get_close_matches(name, others, cutoff=0.75) if suspects is None or name in suspects else []
        if name in types or any(_has_type(value, types[known]) for known in nearly):
            check_parameters({name: value}, types)


def _set_as_parameters(history: Sequence[str], types: Mapping[str, str]) -> set[str] | None:
    """The names that were assigned from the last run of the parameters cell up to the next call of `start`.

    Any other variable is left from an earlier run, or from a line that is gone. Without a history, this gives None.
    """
    cells = []
    for cell in history:
        with suppress(SyntaxError, ValueError):  # the history also has the cells that could not be run
            cells.append((cell, declared(cell)))
    counts = [sum(name in types and kind != "object" for name, kind in names.items()) for _, names in cells]
    if not any(counts):
        return None
    found: set[str] = set()
    for cell, names in cells[max(at for at, count in enumerate(counts) if 2 * count > max(counts)) :]:
        found |= set(names)
        if "start(" in cell:
            break
    return found


def _annotations(namespace: Mapping[str, Any]) -> dict[str, str]:
    """The annotation of each variable, as text.

    From Python 3.14, a namespace has a function `__annotate__` in place of `__annotations__`, and each piece of code
    with annotations replaces it. That is enough for a script. IPython runs each statement as a piece of its own, so
    there the rest are read from the cells' source.
    """
    found: dict[str, str] = {}
    kinds, annotate = namespace.get("__annotations__", {}), namespace.get("__annotate__")
    if "_ih" in namespace and (annotate or not kinds):
        # A cell can be run without being kept in the history, as nbval does. IPython still has its lines.
        latest = "".join(linecache.getlines(annotate.__code__.co_filename)) if annotate else ""
        for cell in [*namespace["_ih"], latest]:
            with suppress(SyntaxError, ValueError):  # the history also has the cells that could not be run
                annotated = (line for line in ast.parse(cell).body if isinstance(line, ast.AnnAssign))
                found |= {ast.unparse(line.target): ast.unparse(line.annotation) for line in annotated}
    if sys.version_info >= (3, 14) and annotate:
        import annotationlib

        kinds = annotationlib.call_annotate_function(annotate, annotationlib.Format.FORWARDREF) | kinds
    found = {name: kind for name, kind in found.items() if name in namespace}
    return found | {name: inspect.formatannotation(kind) for name, kind in kinds.items()}


def _has_type(value: Any, annotation: str) -> bool:
    try:
        TypeAdapter(eval(annotation, {"__builtins__": _TYPES})).validate_python(value, strict=True)
    except ValidationError:
        return False
    return True
