"""Saved results, the papers' published tables, and the two side by side."""

from pathlib import Path

import numpy as np
import pandas as pd

from paperlib.files import locate

_TABLES = {"aada": "aada_table1.csv", "census": "census_table2.csv", "census_curves": "census_curves.csv"}
_STATISTICS = ["mean", "std", "paper", "paper_std", "error"]
FORMULA = r"'*\s*[-=+@＝＋－＠]"  # how text starts that a spreadsheet would run
# The names of the Census methods in results that version 1 saved, and their present names.
RENAMED_METHODS = {
    "GBDT at 1/n": "GBDT (published settings)",
    "Adv. boosting at 1/n": "Adv. boosting (published settings)",
    "Authors' formula": "Adv. training (published settings)",
    "Stock LightGBM": "Undefended LightGBM",
    "Adv. boosting": "Adversarial boosting",
    "Eq. 3 as written": "Authors' equation",
    "Adv. training (default)": "Worst-case training (ours)",
}


def load_results(table: str, folder: str | Path | None = None) -> pd.DataFrame:
    """Read the rows that notebooks saved under one name, for all datasets. The AADA paper's come first, in its order.

    Parameters
    ----------
    table : str
        The name that was given to `Page.save`.
    folder : path, optional
        A run's ``results`` folder. The default holds the published full run.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> load_results("table1").dataset.nunique()
    6
    """
    home, order = Path(folder or locate("results"), table), list(published("aada").dataset.unique())
    files = sorted(home.glob("*.csv"), key=lambda file: ([*order, file.stem].index(file.stem), file.stem))
    if not files:
        raise FileNotFoundError(f"There are no saved results in {home}.")
    # A dataset or a method may be called 2024 or NA, and is a name all the same.
    options = {
        "dtype": dict.fromkeys(["dataset", "method", "attack"], str),
        "keep_default_na": False,
        "na_values": [""],
    }
    rows = pd.concat([pd.read_csv(file, **options) for file in files], ignore_index=True)
    rows = rows.replace(f"^'({FORMULA})", r"\1", regex=True)
    return rows.replace({"method": RENAMED_METHODS}) if table == "census" else rows


def published(paper: str) -> pd.DataFrame:
    """Read a paper's main table, with one row for each of its cells.

    Parameters
    ----------
    paper : {"aada", "census", "census_curves"}
        Table 1 of the AADA paper, Table 2 of Calzavara et al. (2019), or the scores in their repository.

    Returns
    -------
    DataFrame
        Columns that name the cell, then "paper" and any "paper_std". An illegible number is NaN.
        The curves have a column for each measure.

    Examples
    --------
    >>> published("census").iloc[0].tolist()[:4]
    ['census', 'GBDT (published settings)', 'precision', 'clean']
    """
    return pd.read_csv(Path(__file__).with_name(_TABLES[paper]), comment="#")


def beside_published(scores: pd.DataFrame, paper: str) -> pd.DataFrame:
    """Average our scores for each cell of a published table, and subtract the paper's value.

    Parameters
    ----------
    scores : DataFrame
        The levels of its index and columns include those that name a cell in `published`. Any others, such as
        "fold", are averaged over.
    paper : {"aada", "census"}

    Returns
    -------
    DataFrame
        A row for each cell, with our "mean" and "std", "paper", "paper_std" and "error".

    Examples
    --------
    >>> rows = load_results("table1").query("measure == 'accuracy' and training == 'plain'")
    >>> scores = rows.pivot_table("value", ["dataset", "fold", "model"], ["training", "measure"])
    >>> bool(beside_published(scores, "aada").error.abs().mean() < 0.05)
    True
    """
    theirs = published(paper)
    keys = [name for name in theirs if name not in _STATISTICS]
    ours = scores.melt(ignore_index=False).reset_index().dropna(subset="value")
    cells = ours.groupby(keys, sort=False).value.agg(["mean", "std"]).reset_index().merge(theirs, "left", keys)
    return cells.assign(error=cells["mean"] - cells.paper).reindex(columns=[*keys, *_STATISTICS])


def side_by_side(cells: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Lay cells out as text, "mean ± deviation", with the paper's line under each of ours.

    Parameters
    ----------
    cells : DataFrame
        From `beside_published`.
    columns : list of str
        The names that run across the table. The others run down it.

    Returns
    -------
    DataFrame of str

    Examples
    --------
    >>> cell = pd.DataFrame([{"model": "CART", "measure": "accuracy", "mean": 0.8, "std": 0.1, "paper": 0.7}])
    >>> side_by_side(cell.assign(paper_std=np.nan), ["model"]).CART.tolist()
    ['0.800 ± 0.100', '0.700']
    """

    def text(*values: float) -> str:
        digits = 2 if values[0] > 1 else 3
        return " ± ".join(f"{value:.{digits}f}" for value in values if not np.isnan(value))

    down = [name for name in cells if name not in [*columns, *_STATISTICS]]
    lines: dict[tuple[str, ...], dict[object, str]] = {}
    for _, cell in cells.iterrows():
        column = tuple(cell[columns]) if len(columns) > 1 else cell[columns[0]]
        lines.setdefault((*cell[down], "here"), {})[column] = text(cell["mean"], cell["std"])
        lines.setdefault((*cell[down], "paper"), {})[column] = text(cell.paper, cell.paper_std)
    table = pd.DataFrame(lines).T.fillna("")
    return table[(table != "").any(axis=1)]
