"""Checking a notebook's parameters, since papermill only warns of a wrong name and never looks at a type."""

import ast
import json
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from paperlib.data.features import did_you_mean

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
    try:
        lines = ast.parse(source).body
    except SyntaxError:  # in JupyterLab, the last cell run may be any cell
        return
    for line in lines:
        if isinstance(line, ast.AnnAssign):
            yield ast.unparse(line.target), ast.unparse(line.annotation), line.value
        elif isinstance(line, ast.Assign):
            yield ast.unparse(line.targets[0]), "object", line.value


def check_parameters(values: Mapping[str, Any], types: Mapping[str, str]) -> None:
    types = DATASET_KEYS | dict(types)
    for name, value in values.items():
        if name not in types:
            raise ValueError(f"There is no parameter {name!r}{did_you_mean(name, types) or '.'}")
        try:
            TypeAdapter(eval(types[name], {"__builtins__": _TYPES})).validate_python(value, strict=True)
        except ValidationError:
            hint = " YAML reads 1e-3 as text: write 0.001." if "float" in types[name] and "e-" in str(value) else ""
            raise ValueError(f"The parameter {name!r} should be {types[name]}, not {value!r}.{hint}") from None
