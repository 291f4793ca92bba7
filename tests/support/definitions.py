"""What today's notebooks still do is written only there. This borrows a notebook's functions without running it."""

import ast
import json
from types import SimpleNamespace
from typing import Any

from paperlib.files import HOME
from paperlib.notebook import Page
from paperlib.parameters import defaults, parameters_cell


def definitions(number: str, **parameters: Any) -> Any:
    """The imports, loaded files, functions, classes and upper-case constants of the notebook that has this number."""
    path = next((HOME / "notebooks").glob(f"{number}_*.ipynb"))
    text = path.read_text("utf-8")
    code = "\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"] if cell["cell_type"] == "code")
    module = ast.parse(code)
    module.body = list(filter(_is_definition, module.body))
    namespace = defaults(parameters_cell(text)) | parameters
    namespace["page"] = Page(namespace)
    exec(compile(module, path.name, "exec"), namespace)
    namespace.update(parameters)  # some may stand in for a constant
    return SimpleNamespace(**namespace)


def _is_definition(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign):
        target = ast.unparse(statement.targets[0])
        is_constant = target.isupper() and len(target) > 1  # a single capital is a matrix
        return is_constant or "page.load(" in ast.unparse(statement)
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)
