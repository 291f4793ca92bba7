"""Run All works twice in one kernel, and any one cell can be run again after it."""

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from paperlib.batch.execute import execute_notebook
from paperlib.cells import text_of
from paperlib.files import HOME
from tests.support.rebinding import rebound

NOTEBOOKS = sorted((HOME / "notebooks").glob("*.ipynb"))
SMALL = {
    "01": "n_rows = 4; hs = [0.2]",
    "02": "n_folds = 2; lipschitz_rows = 1; models = ['CART']",
    "03": "n_folds = 2; n_rows = 2; models = ['CART']",
    "04": "n_rows = 600; n_trees = 3; penalties = [10.0]; budgets = [30]; alphas = [0.5]; n_rounds = 1",
    "05": "n_folds = 2; ps = [5]; gammas = [0.1]; models = ['CART']",
    "06": "attack_rows = 2; milp_rows = 0; models = ['CART']",
    "06b": "n_rows = 200; models = ['CART']",
    "07": "n_folds = 2; clean_weights = [0.25]; models = ['BBM-RS', 'Robust boosting']",
    "08": "dataset = 'heart'; sample = 40",
    "09": "models = ['CART']",
    "11": "n_rows = 600; n_trees = 3; lipschitz_rows = 1; max_nodes = 100; rising = ['education_num']",
}


def code_cells(path):
    return [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


@pytest.mark.sweep
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_second_run_in_the_same_kernel_shows_the_same(path, tmp_path):
    parameters, *others = code_cells(path)
    cells = [parameters, SMALL.get(path.name.partition("_")[0], ""), *others]
    nbformat.write(new_notebook(cells=list(map(new_code_cell, cells * 2))), tmp_path / path.name)
    ran = execute_notebook(tmp_path / path.name, {}, path.parent).cells
    first, second = (text_of(new_notebook(cells=half)) for half in (ran[: len(cells)], ran[len(cells) :]))
    assert first == second and len(first) >= 3


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_no_cell_takes_a_name_that_a_later_one_binds_again(path):
    assert not rebound(code_cells(path))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["X = 1", "print(X)", "X = 2"], [("X", 1, 2)]),
        (["X = 1", "def f(): return X", "f()", "for X in []: pass"], [("X", 2, 3)]),
        (["n = 1", "n += 1"], [("n", 1, 1)]),
        (["a = 1; print(a)", "a = 2; print([a for a in 'b'], a)", "def f(a): return a", "f(3)", "a = 3"], []),
    ],
)
def test_such_names_are_found(cells, expected):
    assert rebound(cells) == expected
