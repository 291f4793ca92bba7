"""Running a notebook's cells in this process, which spares each test a kernel and its imports."""

from types import SimpleNamespace

import nbformat
import numpy as np
import pandas as pd

from paperlib.experiments import folds, numeric_table
from paperlib.files import HOME


def source_of(number):
    return next((HOME / "notebooks").glob(f"{number}_*.ipynb"))


def run_cells(path, parameters=(), edits=()):
    """The notebook's variables after its last cell. Each of `edits` replaces a text that stands in exactly one cell."""
    cells = [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    for old, new in dict(edits).items():
        assert sum(old in cell for cell in cells) == 1, old
        cells = [cell.replace(old, new) for cell in cells]
    namespace = {}
    for number, cell in enumerate(cells):
        exec(compile(cell, f"{path.name}, cell {number + 1}", "exec"), namespace)
        if number == 0:
            namespace.update(parameters)
    return SimpleNamespace(**namespace)


def saved(table, name="*"):
    """The published run's rows."""
    return pd.concat(map(pd.read_csv, sorted((HOME / "results" / table).glob(f"{name}.csv"))), ignore_index=True)


def assert_fresh(rows, table, keys, dataset="heart"):
    """The published run has these rows too."""
    rows = rows.set_index(keys)
    old = saved(table, dataset).set_index(keys).loc[rows.index, rows.columns]
    np.testing.assert_allclose(rows.to_numpy(float), old.to_numpy(float), rtol=1e-5, err_msg=f"{table} is stale")


def first_fold(n_folds):
    return folds(*numeric_table("heart"), n_folds)[0]
