"""The shape of the two packages: who may import what, and how thin `paperlib` is."""

import ast
import re
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import treeproof
from paperlib.files import HOME
from treeproof._support.compiled.cache import imported_by

# A part of the engine imports only from itself and from the lines below its own.
LAYERS = [
    ["__init__", "extend", "utils", "migrations"],
    ["audit"],
    ["defences"],
    ["attacks"],
    ["exact"],
    ["importers"],
    ["threats"],
    ["model"],
    ["tables"],
    ["_support"],
    ["errors", "types"],
]
ROOMS = [["questions"], ["pairs"], ["bounds", "driver"], ["kernel"]]  # likewise within `exact`
PUBLIC = {f"treeproof{part}" for part in ("", ".attacks", ".audit", ".defences", ".extend", ".types", ".utils")}
FILES = {
    ".".join(path.relative_to(top).with_suffix("").parts).removesuffix(".__init__"): path
    for top, package in ((HOME, "paperlib"), (HOME / "engine", "treeproof"))
    for path in (top / package).rglob("*.py")
}
TREES = {module: ast.parse(path.read_text()) for module, path in FILES.items()}
ENGINE = [module for module in FILES if module.startswith("treeproof")]
PAPERLIB = [module for module in FILES if module.startswith("paperlib")]


def imports(tree):
    """Every module that is imported anywhere in a file, even inside a function or under TYPE_CHECKING."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            for alias in node.names:
                yield inner if (inner := f"{node.module}.{alias.name}") in FILES else node.module


def test_the_engine_and_its_tests_know_nothing_of_the_compendium():
    forbidden = {"paperlib", "tests", "IPython", "ipywidgets", "nbformat", "nbconvert", "papermill", "seaborn"}
    for path in (HOME / "engine").rglob("*.py"):
        assert not {name.partition(".")[0] for name in imports(ast.parse(path.read_text()))} & forbidden, path
    assert not [module for module in ENGINE if re.search(r"\b(AADA|ZOO|Zoo|Jung)\b", FILES[module].read_text())]


@pytest.mark.parametrize("module", PAPERLIB)
def test_paperlib_uses_only_the_engine_s_public_names(module):
    assert {name for name in imports(TREES[module]) if name.startswith("treeproof")} <= PUBLIC
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.ImportFrom) and node.module in PUBLIC:
            __import__(node.module)
            offered = getattr(sys.modules[node.module], "__all__", None) or dir(sys.modules[node.module])
            assert {alias.name for alias in node.names} <= {*offered, "*", "audit"}
        elif isinstance(node, ast.Attribute) and re.fullmatch(r"_[a-z_]*[a-z]", node.attr):
            is_own = ast.unparse(node.value) in ("self", "super()")
            assert is_own or node.attr in ("_replace", "_asdict", "_make", "_exit"), ast.unparse(node)


def test_the_interface_for_extensions_is_documented_and_all_in_use():
    page = (HOME / "docs/extending.md").read_text()
    for module in ("treeproof.extend", "treeproof.utils"):
        offered = {alias.name for node in TREES[module].body[1:] for alias in node.names}
        taken = (node for name in PAPERLIB for node in ast.walk(TREES[name]) if isinstance(node, ast.ImportFrom))
        assert offered == {alias.name for node in taken if node.module == module for alias in node.names}
        assert not {name for name in offered if f"`{name}`" not in page}


def test_paperlib_is_thin():
    assert sum(len(FILES[module].read_text().splitlines()) for module in PAPERLIB) <= 4000


def test_no_cycle_of_imports():
    graph = {module: {name for name in imports(tree) if name in FILES} for module, tree in TREES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(FILES) > 200


@pytest.mark.parametrize(("package", "layers"), [("treeproof", LAYERS), ("treeproof.exact", ROOMS)])
def test_imports_go_one_way(package, layers):
    level = {part: k for k, parts in enumerate(layers) for part in parts}

    def part_of(module):
        return module.removeprefix(package + ".").partition(".")[0]

    for module in (module for module in ENGINE if module.startswith(package + ".")):
        for name in (name for name in imports(TREES[module]) if name.startswith(package + ".")):
            own, other = part_of(module), part_of(name)
            assert own == other or level[other] > level[own], f"{module} imports {name}"


def test_nothing_outside_threats_asks_which_kind_of_threat_or_of_variable_it_has():
    asking = r"isinstance\([^()]*\b(Ball|Box|Rules|Changes|Range|Choices|Group)\b|(allowed|box|\))\.groups\b"
    outside = (module for module in FILES if not module.startswith("treeproof.threats"))
    assert not [module for module in outside if re.search(asking, FILES[module].read_text())]


def helpers_of(function, found):
    """Add the files of the functions of ours that this one can call, as Numba would find them."""
    function = getattr(function, "py_func", function)
    if getattr(function, "__module__", "") in FILES and hasattr(function, "__code__") and function not in found:
        found[function] = Path(function.__code__.co_filename)
        for name in function.__code__.co_names:
            helpers_of(function.__globals__.get(name), found)
    return found


def test_the_cache_of_each_compiled_function_depends_on_all_of_its_helpers():
    compiling = [module for module in FILES if re.search("^@compiled", FILES[module].read_text(), re.MULTILINE)]
    for module in compiling:
        __import__(module)
        sources = imported_by(Path(sys.modules[module].__file__), module)
        for function in (value for value in vars(sys.modules[module]).values() if hasattr(value, "py_func")):
            assert set(helpers_of(function, {}).values()) <= sources, function
    nearby = Path(treeproof.__file__).parent / "model/nearby.py"
    assert nearby in helpers_of(sys.modules["paperlib.lipschitz"]._ascend_rows, {}).values()
    for module, tree in TREES.items():  # the cache follows only `from ... import`
        plain = (alias.name for node in tree.body if isinstance(node, ast.Import) for alias in node.names)
        assert module not in compiling or not [name for name in plain if name.startswith(("paperlib", "treeproof"))]


def test_a_run_is_stale_after_an_edit_to_either_package(monkeypatch):
    from paperlib.batch import plan

    before, read = plan._library_digest.__wrapped__(), Path.read_bytes
    for name in ("aada.py", "layout.py"):
        monkeypatch.setattr(Path, "read_bytes", lambda path, name=name: read(path) + b" " * (path.name == name))
        assert plan._library_digest.__wrapped__() != before
