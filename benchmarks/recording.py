"""Saving the rows that the paper quotes. Its plans cannot make them, since they need peers or files from elsewhere."""

import pandas as pd
from peers import ROOT


def record(name: str, rows: pd.DataFrame) -> None:
    """Replace results/benchmarks/NAME.csv."""
    path = ROOT / "results" / "benchmarks" / f"{name}.csv"
    path.parent.mkdir(exist_ok=True)
    rows.to_csv(path, index=False, float_format="%.6g", lineterminator="\n")
    print(f"Saved {path.relative_to(ROOT)}. `make notebooks publish` brings it into the paper.")
