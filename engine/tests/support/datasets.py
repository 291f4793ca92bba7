"""Real tables for the engine's tests. They are the repository's, and are no part of the engine."""

from pathlib import Path

import pandas as pd

HOME = Path(__file__).parents[3]


def load_dataset(name):
    table = pd.read_csv(HOME / f"paperlib/tables/{name}.csv.gz")
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude=["number", "bool"]), "category"))
    return table.iloc[:, :-1], table.iloc[:, -1]
