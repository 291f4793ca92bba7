"""Compiled code is kept between runs, is never stale, and does not keep people waiting in silence."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import treeproof
from treeproof._support.compiled.cache import NOTICE, imported_by

PACKAGE = Path(treeproof.__file__).parent
CALLER = """from treeproof.extend import compiled, scaled
from extension.own import shifted

@compiled()
def answer(x):
    return shifted(scaled(x))
"""
CALLEE = """from treeproof._support.compiled import helper
from treeproof.settings import (
    FACTOR,
)

@helper()
def scaled(x):
    return x * FACTOR
"""
FILES = {
    "treeproof/__init__": "import time; _IMPORTED_AT = time.time()",
    "treeproof/extend": "from treeproof._support.compiled import compiled, helper\nfrom treeproof.callee import scaled",
    "treeproof/callee": CALLEE,
    "treeproof/settings": "FACTOR = 2",
    "extension/__init__": "",
    "extension/caller": CALLER,
    "extension/own": "from treeproof.extend import helper\n@helper()\ndef shifted(x):\n    return x + 0\n",
}


@pytest.fixture
def package(tmp_path):
    """An engine with this one's way of compiling, and an extension whose compiled function has helpers in both."""
    compiling = Path("_support", "compiled")
    shutil.copytree(
        PACKAGE / compiling, tmp_path / "treeproof" / compiling, ignore=shutil.ignore_patterns("__pycache__")
    )
    (tmp_path / "extension").mkdir()
    for name, text in FILES.items():
        (tmp_path / f"{name}.py").write_text(text)
    return tmp_path / "extension"


def run(package, before="pass", **variables):
    """The answer in a new process, and whether it had to be compiled."""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | variables
    program = [sys.executable, "-B", "-c", f"{before}; from extension.caller import answer; print(answer(10))"]
    done = subprocess.run(program, cwd=package.parent, env=environment, capture_output=True, text=True, check=True)
    assert done.stderr.strip() in ("", NOTICE)
    return int(done.stdout), bool(done.stderr)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("name", "old", "new", "answer"),
    [("treeproof/settings", "2", "3", 30), ("treeproof/callee", "x * ", "x + ", 12), ("extension/own", "0", "1", 21)],
)
def test_code_is_compiled_again_only_when_its_source_has_changed(package, name, old, new, answer):
    assert run(package) == (20, True)
    (package / "unrelated.py").write_text("")
    assert run(package) == (20, False)
    before = (path := package.parent / f"{name}.py").stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # the same size and time
    assert run(package) == (answer, True)
    assert len(list(package.rglob("*.nbc"))) == 1


@pytest.mark.sweep
def test_code_that_is_upgraded_under_a_running_program_is_not_kept(package):
    upgrade = "import treeproof.settings as s, time; time.sleep(0.05); open(s.__file__, 'w').write('FACTOR = 3')"
    assert run(package, upgrade) == (20, True)
    assert run(package) == (30, True)


def test_numba_can_be_turned_off(package):
    assert run(package, NUMBA_DISABLE_JIT="1") == (20, False)


@pytest.mark.sweep
def test_a_package_that_cannot_be_written_to_uses_the_user_s_cache_or_does_without(package, tmp_path):
    (package / "__pycache__").touch()  # a file in the folder's place stops root too
    home = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "HOME": str(tmp_path / "home")}
    assert [run(package, **home) for _ in range(2)] == [(20, True), (20, False)]
    assert run(package, **dict.fromkeys(home, str(package / "__pycache__")))[0] == 20


def test_the_search_is_not_compiled_again_for_an_edit_elsewhere():
    followed = imported_by(PACKAGE / "exact/kernel/branch_and_bound.py", "treeproof")
    followed = {path.relative_to(PACKAGE).as_posix() for path in followed}
    assert {"exact/kernel/reach.py", "model/evaluation.py", "tables/grids.py", "threats/moves/metric.py"} <= followed
    assert not any(name.startswith(("audit", "defences", "importers")) for name in followed)


@pytest.mark.sweep
def test_an_easy_row_needs_neither_the_tabu_search_nor_the_lagrangian_one():
    program = """
import treeproof
from treeproof.exact.driver import solver
from engine.tests.support.stumps import stump
assert treeproof.verify(stump(0, 10), [[4.0]], ["no"], treeproof.Ball(2)).verdict[0] == "vulnerable"
assert solver.search_rows.signatures and not (solver.tabu_search.signatures or solver.lagrangian_search.signatures)
"""
    subprocess.run([sys.executable, "-c", program], cwd=PACKAGE.parents[1], check=True)
