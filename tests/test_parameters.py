"""The parameters of a running notebook are checked, wherever this version of Python keeps their annotations."""

import builtins
import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from paperlib.parameters import check_namespace

PARAMETERS = "seed: int = 0\nradius: float | None = None\nradii: list[float] = [0.5]\ntitle: str = 'a'"
SCRATCH = ["note: str = 'mine'", "this is not ( Python", "%who_ls", "seeds: list[int] = 1 / 0", "seed2 = 'b'"]
CASES = {
    "seed = 3; radius = 0.5; radii = []": None,
    "seed = 'one'": "'seed' should be int",
    "radius = 'far'": "'radius' should be float",
    "radii = ['near']": "'radii' should be list",
    "title = 1": "'title' should be str",
    "raduis = 0.5": "did you mean 'radius'",
}


@pytest.fixture
def shell(monkeypatch, tmp_path):
    # A shell leaves these behind, and other libraries would then take the tests for an interactive session.
    for module, name in ((builtins, "__IPYTHON__"), (builtins, "display"), (sys, "ps1")):
        monkeypatch.setattr(module, name, None, raising=False)
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}), ipython_dir=str(tmp_path))
    yield shell
    shell.cleanup()


def check(namespace, injected):
    if CASES[injected] is None:
        check_namespace(namespace)
    else:
        with pytest.raises(ValueError, match=CASES[injected]):
            check_namespace(namespace)


@pytest.mark.parametrize("injected", CASES)
def test_in_a_script(injected):
    exec(f"{PARAMETERS}\n{injected}", namespace := {})
    check(namespace, injected)


@pytest.mark.parametrize("injected", CASES)
def test_in_a_kernel_that_keeps_no_history(shell, injected):
    for cell in (PARAMETERS, injected):
        shell.run_cell(cell, store_history=False)
    check(shell.user_ns, injected)


def test_only_the_latest_run_of_the_parameters_can_hold_a_misspelling(shell):
    def run(*cells):
        for cell in cells:
            shell.run_cell(cell, store_history=True)
        check_namespace(shell.user_ns)

    start = "# page = start(globals())"
    with pytest.raises(ValueError, match="did you mean 'radius'"):
        run(f"{PARAMETERS}\nraduis = 0.5", start)
    run(PARAMETERS, start)  # the line is gone, and its variable is still there
    run("titles = 'a later cell has this name'", start)
    run(PARAMETERS, start)


@pytest.mark.parametrize("injected", CASES)
def test_in_a_kernel_in_which_the_reader_has_tried_other_things(shell, injected):
    for cell in ("seed: str = 'an earlier edit'", PARAMETERS, *SCRATCH, injected):
        shell.run_cell(cell, store_history=True)
    check(shell.user_ns, injected)
    shell.user_ns.pop("__annotations__", None)  # so that the way of Python 3.14 is tried on every version
    check(shell.user_ns, injected)
