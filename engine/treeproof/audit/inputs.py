"""What is audited: a model, its rows and a threat."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from treeproof.audit.claims import NO_CLAIMS, Claims
from treeproof.errors import IdleThreatWarning
from treeproof.importers.imported import ImportedEnsemble
from treeproof.importers.wrappers import own_cutoff
from treeproof.model.cutoffs import read_cutoff
from treeproof.model.ensemble import Ensemble
from treeproof.tables.column import is_numeric
from treeproof.tables.table import Table
from treeproof.threats import Threat
from treeproof.threats.idle import idle_warnings
from treeproof.types import Cutoff

LOPSIDED = 0.8  # accuracy misleads if one class has more than this share of the rows


@dataclass(frozen=True, eq=False)
class Origin:
    """Where an audit's objects came from, and what things are called there."""

    table_name: str
    target: str | None  # the column with the labels
    model_type: str
    class_names: tuple[Any, ...]  # what the table calls each of the model's classes
    files: dict[str, Any] = field(default_factory=lambda: dict.fromkeys(["table", "model", "threat"]))  # name, SHA-256
    notes: tuple[str, ...] = ()
    is_baseline: bool = False  # whether the model was trained for the audit, on the table's other rows
    rows: np.ndarray | None = None  # the audited rows' positions in the table, if only some are audited
    scores: tuple[str, ...] = ()  # the columns of the deployed model's scores, which the reading has reproduced
    learnt_from: str = ""  # for a model that an audit hardened, the `table_digest` of the table that it learnt from
    is_library_file: bool = False  # whether the model is from its library's own file, which lacks some of its settings


@dataclass(frozen=True, eq=False)
class AuditInput:
    """A model, rows and a threat that have been checked against each other."""

    model: Ensemble
    X: pd.DataFrame  # its index is the row's position in the user's table
    y: np.ndarray  # in the model's own labels
    threat: Threat
    cutoff: Cutoff | None  # as the user gave it
    groups: pd.Series | None  # the column to break the results down by
    training: tuple[pd.DataFrame, np.ndarray] | None  # other rows, for a hardened model to learn from
    held_out: float  # without `training`, the share of the rows that a hardened model does not see
    seed: int
    origin: Origin
    notes: tuple[str, ...]
    tolerance: float | None  # a regressor is right where it is at most this far from `y`
    goal: Any  # the class that the attackers want, if there is just one
    has_labels: bool  # otherwise `y` is the model's own answers
    claims: Claims = NO_CLAIMS

    @property
    def class_names(self) -> tuple[Any, ...]:
        return self.origin.class_names

    @property
    def truth(self) -> np.ndarray:
        """`y` as positions among the model's classes, or a regressor's true values."""
        return self.model.positions(self.y)

    @property
    def columns(self) -> pd.Index:
        """The names of the columns that the search reads."""
        return self.read(self.X[:1]).frame.columns

    def name_of(self, label: Any) -> Any:
        """What the table calls one of the model's classes."""
        return self.class_names[self.model.classes_.tolist().index(label)]

    @property
    def goal_name(self) -> Any:
        return None if self.goal is None else self.name_of(self.goal)

    @property
    def deployed_cutoff(self) -> tuple[int, float] | None:
        """The position of the cut-off's class and its probability, if the user gave one or the model holds one."""
        cutoff = self.cutoff
        if cutoff is None and isinstance(self.model, ImportedEnsemble):
            cutoff = self.model.predictor.cutoff or own_cutoff(self.model.predictor.model)
        if isinstance(cutoff, dict) and not 0 < next(iter(cutoff.values())) < 1:  # a wrapper may hold any threshold
            return None
        return None if cutoff is None else read_cutoff(cutoff, self.model.classes_)

    @property
    def attacker_classes(self) -> np.ndarray:
        """A mask of the classes whose rows count as attackers: those that the threat lets attack.

        If all do, and one fills most of the table, a count of all rows would hide the rest. So that one is left out.
        """
        classes = self.model.classes_
        attacks = self.threat.attackers(classes, classes).copy()
        if self.tolerance is None and attacks.all():
            counts = np.bincount(self.truth, minlength=len(classes))
            attacks &= (counts <= LOPSIDED * len(self.y)) | (counts == len(self.y))
        return attacks

    @property
    def key_class(self) -> int:
        """The class whose recall matters most, as a position: the rarest of those that attack."""
        classes = self.model.classes_
        counts = np.bincount(self.truth, minlength=len(classes))
        return int(np.lexsort((counts, counts == 0, ~self.threat.attackers(classes, classes)))[0])

    def in_words(self, label: Any) -> str:
        """One of `class_names` in a sentence. A bare 0 or 1 would mean nothing, so it comes with its column's name."""
        if self.origin.target is not None:
            return f"“{self.origin.target} = {label}”"
        return f"“{label}”" if isinstance(label, str) else f"class {label}"

    def class_in_words(self, k: int) -> str:
        return self.in_words(self.class_names[k])

    def attacked_columns(self, table: Table) -> np.ndarray:
        """A mask of the columns that the attacker changes directly, which leaves out the derived ones."""
        return self.threat.movable(table) & ~np.isin(np.arange(len(table.columns)), self.threat.derived_columns(table))

    def take(self, rows: np.ndarray | slice) -> Self:
        groups = None if self.groups is None else self.groups.iloc[rows]
        return replace(self, X=self.X.iloc[rows], y=self.y[rows], groups=groups)

    def canonical_order(self) -> np.ndarray:
        """The rows' positions, in an order that depends on their content alone."""
        return np.lexsort((self.truth, row_hashes(self.X, self.columns)))

    def shuffled(self) -> np.ndarray:
        """The rows' positions in a seeded random order. It gives the same rows, however the table is sorted."""
        return self.canonical_order()[np.random.default_rng(self.seed).permutation(len(self.y))]

    def table_labels(self, answers: np.ndarray) -> np.ndarray:
        """The table's labels for answers that are positions among the classes. A regressor's stay as they are."""
        return answers if self.tolerance is not None else pd.Series(self.class_names).to_numpy()[answers]

    def read(self, X: pd.DataFrame) -> Table:
        """The rows as the search reads them: the model's columns, and any others that the threat names."""
        return self.model.read(X, also=self.threat.names)

    def idle_columns(self, answers: np.ndarray, timeout: float | None) -> list[IdleThreatWarning]:
        """A warning for the whole threat, or for each of its columns, that cannot cross any split of the model.

        A row may attack for its true label, or for the model's answer to it, which `answers` has as a position.
        """
        classes = self.model.classes_
        tries = self.threat.attackers(self.y, classes)
        if self.tolerance is None:
            tries = tries | self.threat.attackers(classes[answers], classes)
        attackers = self.read(self.X).take(np.flatnonzero(tries))
        return idle_warnings(self.model, attackers, self.threat, timeout or np.inf) if len(attackers) else []

    def describe_threat(self) -> list[str]:
        """A sentence on who attacks and with what budget, and then a line for each change that they may make."""
        labels = [self.in_words(self.name_of(label)) for label in self.threat.labels or ()]
        who = f"Each row of {' or '.join(labels)}" if labels else "Each row"
        budget, *changes = self.threat.describe(self.read(self.X[:1]))
        return [f"{who} {budget}", *changes]


def row_hashes(X: pd.DataFrame, columns: pd.Index) -> np.ndarray:
    """A hash of each row in these columns. It does not depend on their order, their names or their numeric dtypes."""
    hashes = []
    for name in sorted(columns, key=str):  # the names decide only between columns that hold the same values
        cells = X[name].astype(float) if is_numeric(X[name].dtype) else X[name]
        hashes.append(pd.util.hash_pandas_object(cells, index=False, categorize=False).to_numpy())
    hashes.sort(key=np.sum)
    return pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(hashes)), copy=False), index=False).to_numpy()


def table_digest(X: pd.DataFrame, columns: pd.Index) -> str:
    """A hash of a table's content, whatever the order of its rows. No row can be recovered from it."""
    return hashlib.sha256(np.sort(row_hashes(X, columns)).tobytes()).hexdigest()


def is_wrong(answers: np.ndarray, truth: np.ndarray, tolerance: float | None) -> np.ndarray:
    return np.asarray(answers != truth if tolerance is None else abs(answers - truth) > tolerance)


def encode_like(table: Table, examples: pd.DataFrame) -> np.ndarray:
    """The values of changed rows, with the same columns and category codes as `table.values`."""
    return Table.of(examples[table.frame.columns], table.columns, named=False).values
