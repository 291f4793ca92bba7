"""The benchmark tables. `tables/README.md` gives their sources and licences."""

import hashlib
import http.client
import io
import os
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd
import platformdirs

from treeproof.utils import did_you_mean, write_whole

TABLES = Path(__file__).parent / "tables"
NAMES = ("drug", *sorted(path.name.removesuffix(".csv.gz") for path in TABLES.glob("*.csv.gz")))

DRUG_URL = "https://archive.ics.uci.edu/ml/machine-learning-databases/00373/drug_consumption.data"
DRUG_FILE = "drug_consumption.data"
DRUG_DIGEST = "3fbec69ae9a4a16f95b4e422bfcfe81c2caca434d8fef29f0203d0b1ace540a2"
DRUG_MAX_BYTES = 2_000_000
DRUG_FEATURES = (
    *("age", "gender", "education", "country", "ethnicity", "neuroticism", "extraversion", "openness"),
    *("agreeableness", "conscientiousness", "impulsiveness", "sensation_seeking"),
)


class DatasetUnavailable(OSError):
    """A table that is not bundled could not be fetched."""


def dataset_name(dataset: str | Path) -> str:
    """The short name under which a dataset's results are saved: "loans" for "tables/loans.csv.gz".

    A file that is named like a bundled table gets "own_" in front, so that no paper's values are taken for it.
    """
    name = Path(dataset).name.partition(".")[0]
    return f"own_{name}" if name in NAMES and dataset != name else name


def load_dataset(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """Load a benchmark table.

    Parameters
    ----------
    name : str
        "cancer", "census", "diabetes", "heart", "ionosphere", "mammo", "mammography", "phoneme", "spambase" or "wine",
        which are bundled, or "drug", which is downloaded once.

    Returns
    -------
    X : DataFrame
        The features in their original units, with text as categoricals.
    y : Series
        The labels, 0 and 1.

    Examples
    --------
    >>> import paperlib
    >>> X, y = paperlib.load_dataset("diabetes")
    >>> X.shape
    (768, 8)
    """
    if name not in NAMES:
        raise ValueError(
            f"There is no dataset {name!r}{did_you_mean(name, NAMES) or '.'} There are {', '.join(NAMES)}."
        )
    table = _parse_drug(drug_file(), DRUG_FILE) if name == "drug" else pd.read_csv(TABLES / f"{name}.csv.gz")
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude=["number", "bool"]), "category"))
    return table.iloc[:, :-1], table.iloc[:, -1]


def drug_file() -> bytes:
    """The Drug table's file, checked. It comes from PAPERLIB_DATA, the user's cache or else the network."""
    folders = [os.environ.get("PAPERLIB_DATA"), platformdirs.user_cache_dir("paperlib")]
    paths = [Path(folder, DRUG_FILE) for folder in folders if folder]
    for path in filter(Path.is_file, paths):
        _parse_drug(content := path.read_bytes(), str(path))
        return content
    try:
        with urllib.request.urlopen(DRUG_URL, timeout=20) as response:
            content = response.read(DRUG_MAX_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise DatasetUnavailable(
            f"Drug is not bundled and could not be downloaded. Save {DRUG_URL} in a folder, "
            "and name that folder in the environment variable PAPERLIB_DATA."
        ) from error
    _parse_drug(content, "The download")
    write_whole(paths[-1], content)
    return content


def _parse_drug(content: bytes, source: str) -> pd.DataFrame:
    wrong = DatasetUnavailable(f"{source} is not the Drug Consumption table. Get it again from {DRUG_URL}.")
    try:
        raw = pd.read_csv(io.BytesIO(content), header=None)
        table = raw.iloc[:, 1:13].astype(float).set_axis(DRUG_FEATURES, axis=1)
        table["cocaine"] = (raw[20] != "CL0").astype(int)
    except (ValueError, KeyError) as error:
        raise wrong from error
    if _digest(table) != DRUG_DIGEST:
        raise wrong
    return table


def _digest(table: pd.DataFrame) -> str:
    """Hash the values, to their five decimals, and not the bytes, since copies differ in their line ends."""
    whole = np.column_stack([(table.iloc[:, :-1].fillna(0) * 1e5).round(), table.iloc[:, -1]])
    return hashlib.sha256(whole.astype("<i8").tobytes()).hexdigest()
