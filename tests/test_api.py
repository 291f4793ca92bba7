"""The public names: documented, typed, loaded only on use, and all that the notebooks import."""

import ast
import inspect
import re
import subprocess
import sys
from importlib import import_module

import nbformat
import pytest

from paperlib.files import HOME

PACKAGES = [
    "paperlib",
    *(f"paperlib.{name}" for name in ["attacks", "defences", "experiments", "plots", "notebook", "audit"]),
]
PUBLIC = {
    f"{package}.{name}": getattr(module, name)
    for package in PACKAGES
    for module in [import_module(package)]
    for name in module.__all__
}
CALLABLE = {name: value for name, value in PUBLIC.items() if not inspect.ismodule(value)}
# Users get these from a function, whose example shows them, and do not make them.
RETURNED = {"paperlib.experiments.Fold", "paperlib.experiments.Interval", "paperlib.audit.Audit"}
RETURNED |= {"paperlib.Ensemble", "paperlib.attacks.Victim"}
REFERENCE = (HOME / "docs/api.md").read_text() + (HOME / "docs/notebooks.md").read_text()
METHODS = "fit fit_resample predict predict_proba decision_function to_lightgbm risk_score run like_art scaled cost"
METHODS += " from_trees search project"


def section(value, *titles):
    parts = re.split(r"^(\w+)\n-+\n", inspect.getdoc(value), flags=re.MULTILINE)
    return "".join(text for title, text in zip(parts[1::2], parts[2::2], strict=True) if title in titles)


def assert_documented(value):
    listed = re.findall(r"^[*\w, ]+", section(value, "Parameters", "Attributes"), re.MULTILINE)
    arguments = [argument for name, argument in inspect.signature(value).parameters.items() if name != "self"]
    assert {argument.name for argument in arguments} <= set(re.findall(r"\w+", " ".join(listed))), value
    assert all(
        argument.annotation not in ("Any", argument.empty) for argument in arguments if argument.name != "changes"
    )
    if inspect.isroutine(value) and inspect.signature(value).return_annotation not in (None, "None"):
        assert section(value, "Returns"), value


@pytest.mark.parametrize("name", CALLABLE)
def test_a_public_name_documents_its_arguments_and_has_an_example(name):
    value = CALLABLE[name]
    if name not in RETURNED:
        assert_documented(value)
        assert ">>> " in section(value, "Examples")
    for method in filter(lambda method: callable(getattr(value, method, None)), METHODS.split()):
        assert_documented(getattr(value, method))
    assert re.search(rf"[`.]{name.rpartition('.')[2]}\b", REFERENCE)


@pytest.mark.parametrize("path", sorted((HOME / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_uses_only_public_names(path):
    tree = ast.parse("\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"))
    used = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("paperlib"):
            used |= {f"{node.module}.{alias.name}" for alias in node.names}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_") or node.attr in ("_replace", "__name__", "__traceback__")  # Python's
            if (owner := f"paperlib.{ast.unparse(node.value)}") in used.intersection(PACKAGES):
                used.add(f"{owner}.{node.attr}")
    assert used and used <= {*PUBLIC, *PACKAGES}


def test_a_library_is_loaded_only_when_it_is_used():
    program = """if True:
        import sys
        def loaded(): print(*sorted({"numba", "xgboost", "lightgbm", "matplotlib", "pandas"} & set(sys.modules)))
        import paperlib; loaded()
        paperlib.Ball(1), paperlib.load_threat("params/threats/census.yml"), paperlib.load_dataset("heart"); loaded()
        paperlib.verify, paperlib.attacks.Zoo, paperlib.defences.AdversarialTrainingClassifier; loaded()
    """
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=HOME, text=True)
    assert printed.splitlines() == ["", "pandas", "numba pandas"]
