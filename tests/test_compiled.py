"""Compiled code is kept between runs, is never stale, and does not keep people waiting in silence."""

import ast
import os
import shutil
import subprocess
import sys

import pytest

from paperlib.compiled.cache import NOTICE, PACKAGE, imported_by

CALLER = """from paperlib.compiled import compiled
from paperlib.callee import scaled

@compiled()
def answer(x):
    return scaled(x)
"""
CALLEE = """from paperlib.compiled import helper
from paperlib.settings import (
    FACTOR,
)

@helper()
def scaled(x):
    return x * FACTOR
"""
FILES = {
    "__init__": "import time; _IMPORTED_AT = time.time()",
    "caller": CALLER,
    "callee": CALLEE,
    "settings": "FACTOR = 2",
}


@pytest.fixture
def package(tmp_path):
    """A package with paperlib's way of compiling, and a constant that is two files away from the compiled function."""
    folder = tmp_path / "paperlib"
    shutil.copytree(PACKAGE / "compiled", folder / "compiled", ignore=shutil.ignore_patterns("__pycache__"))
    for name, text in FILES.items():
        (folder / f"{name}.py").write_text(text)
    return folder


def run(package, before="pass", **variables):
    """The answer in a new process, and whether it had to be compiled."""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | variables
    program = [sys.executable, "-B", "-c", f"{before}; from paperlib.caller import answer; print(answer(10))"]
    done = subprocess.run(program, cwd=package.parent, env=environment, capture_output=True, text=True, check=True)
    assert done.stderr.strip() in ("", NOTICE)
    return int(done.stdout), bool(done.stderr)


def test_code_is_compiled_again_only_when_its_source_has_changed(package):
    assert run(package) == (20, True)
    (package / "unrelated.py").write_text("")
    assert run(package) == (20, False)
    before = (package / "settings.py").stat()
    (package / "settings.py").write_text("FACTOR = 3")
    os.utime(package / "settings.py", ns=(before.st_atime_ns, before.st_mtime_ns))  # the same size and time
    assert run(package) == (30, True)
    assert len(list(package.rglob("*.nbc"))) == 1


def test_code_that_is_upgraded_under_a_running_program_is_not_kept(package):
    upgrade = "import paperlib.settings as s, time; time.sleep(0.05); open(s.__file__, 'w').write('FACTOR = 3')"
    assert run(package, upgrade) == (20, True)
    assert run(package) == (30, True)


def test_numba_can_be_turned_off(package):
    assert run(package, NUMBA_DISABLE_JIT="1") == (20, False)


def test_a_package_that_cannot_be_written_to_uses_the_user_s_cache_or_does_without(package, tmp_path):
    (package / "__pycache__").touch()  # a file in the folder's place stops root too
    home = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "HOME": str(tmp_path / "home")}
    assert [run(package, **home) for _ in range(2)] == [(20, True), (20, False)]
    assert run(package, **dict.fromkeys(home, str(package / "__pycache__")))[0] == 20


def test_every_import_of_the_package_is_one_that_the_cache_follows():
    for path in PACKAGE.rglob("*.py"):
        for statement in ast.parse(path.read_text()).body:
            if isinstance(statement, ast.Import):
                assert not any(name.name.startswith("paperlib.") for name in statement.names), path
            elif isinstance(statement, ast.ImportFrom):
                assert statement.level == 0, path
    followed = {path.relative_to(PACKAGE).as_posix() for path in imported_by(PACKAGE / "exact" / "search.py")}
    assert {"exact/reach.py", "ensemble.py", "data/grids.py", "threats/metric.py"} <= followed
    assert not any(name.startswith(("audit", "defences")) for name in followed)


def test_an_easy_row_needs_neither_the_local_search_nor_the_tolls():
    program = """
import paperlib
from paperlib.exact import solver
from tests.support.stumps import stump
assert paperlib.verify(stump(0, 10), [[4.0]], ["no"], paperlib.Ball(2)).verdict[0] == "vulnerable"
assert solver.search_rows.signatures and not (solver.walk.signatures or solver.search_with_tolls.signatures)
"""
    subprocess.run([sys.executable, "-c", program], cwd=PACKAGE.parent, check=True)
