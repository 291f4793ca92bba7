"""What every kind of threat answers for, so that no code outside this package asks which kind it has."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from treeproof._support.stored import Stored
from treeproof._support.validation import is_non_negative, is_number, require
from treeproof.model.formulas.program import flattened
from treeproof.model.formulas.terms import Term
from treeproof.tables.column import describe
from treeproof.tables.frames import source_of
from treeproof.tables.table import Table
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.types import Labels, TableLike


class RowFacts(NamedTuple):
    """What a threat says of several columns together. See `Threat.row_facts`."""

    derived: Mapping[int, Term] = {}
    of_rows: Sequence[Term] = ()  # conditions that it takes for granted of every row
    of_moves: Sequence[Term] = ()  # and those on a row that has moved, which may read its old values
    flags: Collection[int] = ()  # columns of numbers that it takes for 0 or 1

    @property
    def reads_old(self) -> bool:
        return any(operation.name == "old" for operation in flattened(self.of_moves)[0])


class Threat(Stored, ABC):
    """What an attacker may do to a row. A kind of threat is a frozen dataclass with the field `labels`.

    Users call only `names` and `scaled`. The other members serve the rest of the library, and may change.
    """

    labels: Any  # the classes whose rows attack, or None for all
    derived: Any = None  # for each column that follows from others, its expression
    is_box = False  # whether each column has a range of its own, or the same categories for all rows, and no budget
    lists_columns = True  # whether its user names each column that moves, and so expects each to matter
    is_discrete = False  # whether every row has a finite list of moves, whatever the model
    scaling_note = ""  # a sentence for reports, on whatever `scaled` leaves as it is
    cost_note = "A cost adds up those that the threat states for each change."  # and one on what `cheapest` measures

    def __getstate__(self) -> dict[str, Any]:
        """A threat is stored as its arguments. What is parsed from them may then change between releases."""
        derived = vars(self).keys() - self._arguments().keys()
        return {name: value for name, value in super().__getstate__().items() if name not in derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        object.__setattr__(self, "__dict__", vars(type(self)(**self._arguments())))

    def _arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.init}  # type: ignore[arg-type]

    @property
    @abstractmethod
    def names(self) -> Sequence[Hashable]:
        """The columns that the threat mentions."""

    @property
    def is_idle_on_purpose(self) -> bool:
        """Whether it is meant to leave columns as they are, as at a scale of 0, and so gets no `IdleThreatWarning`."""
        return False

    def scaled(self, factor: float) -> Self:
        """The same attacker with more or less reach.

        Parameters
        ----------
        factor : float
            Multiplies a ball's radius, a box's offsets or a total budget. For changes without a budget, it multiplies
            every `up` and `down`. At 0 nothing moves. Above 0, all other limits stay as they are.

        Returns
        -------
        Threat
            A new threat of the same kind.
        """
        require(is_non_negative(factor), "A threat is scaled by a number of at least 0", factor)
        return self._scaled(factor)

    @abstractmethod
    def _scaled(self, factor: float) -> Self: ...

    @abstractmethod
    def movable(self, table: Table) -> np.ndarray:
        """Which of the table's columns the attacker may change."""

    @abstractmethod
    def allowed_moves(self, table: Table, timeout: float = math.inf) -> AllowedMoves:
        """What each row can do, found in at most `timeout` seconds for each."""

    @abstractmethod
    def describe(self, table: Table) -> list[str]:
        """The threat in words: the end of a sentence that starts "Each row", and a line for each allowed change."""

    def categories(self) -> Iterable[tuple[Hashable, Any]]:
        """Each column with each value that the threat sets it to or compares it with. No row need hold that value."""
        return ()

    def check(self, table: Table) -> None:
        """Raise, or warn, if the table's own rows contradict the threat. This is called once, on the whole table."""

    def derived_columns(self, table: Table) -> list[int]:
        """The columns that nobody changes themselves, and that follow from others."""
        return []

    @property
    def derived_names(self) -> Sequence[Hashable]:
        """The names of all the columns that have a formula, whether or not any move reaches them."""
        return ()

    def recomputed(self, table: Table) -> np.ndarray:
        """The table's values, with those of `derived_names` worked out from their formulas."""
        return table.values

    def with_infinities(self, table: Table) -> Table:
        """A table that no model has read, with room in its derived columns for the infinity of a division by zero."""
        at = self.derived_columns(table)
        columns = (
            replace(column, allows_infinite=True) if j in at else column for j, column in enumerate(table.columns)
        )
        return replace(table, columns=tuple(columns))

    def place_of(self, name: Hashable) -> str:
        """The start of a message on where the threat names a column, if that is hard to find."""
        return ""

    def as_reported(self, cost: np.ndarray) -> np.ndarray:
        """Costs of `AllowedMoves` in the threat's own terms, such as a distance in place of its square."""
        return cost

    def budget_share(self, table: Table, values: np.ndarray) -> np.ndarray:
        """The cost of moving each row to `values`, as a share of the budget."""
        allowed = self.allowed_moves(table)
        return allowed.cost(table.values, values) / (allowed.budget or 1)

    def for_box_learners(self) -> "Threat | None":
        """A threat that the learners against boxes take, and that allows all that this one does, or None."""
        return None

    def of_column(self, table: Table, j: int) -> "Threat":
        """A threat for a table of column j alone. It allows all that this one can do there, at no more cost."""
        raise TypeError(f"A {type(self).__name__} cannot be taken one column at a time.")

    def without_steps(self, table: Table) -> "Threat":
        """For a threat `of_column`: one that allows at least as much, and whose reach is a range or a fixed list.

        The furthest and the cheapest moves from a run of numbers then start at its ends. It is this threat itself if
        that is so already. Otherwise it holds only for finite numbers, and may fall short by the rounding of a step.
        """
        return self

    def with_derived(self, derived: Mapping[Any, str] | None) -> Self:
        """The same threat, whose conditions see these columns follow from the others too."""
        return self

    def row_facts(self, table: Table) -> RowFacts:
        """What `of_column` leaves out, as far as formulas can say it."""
        return RowFacts()

    def fixed_for(self, table: Table) -> Self:
        """The threat with all that it infers from a whole table written in, so that it means the same on any part."""
        return self

    def in_name_order(self) -> Self:
        """The same threat, written so that the order of its entries cannot decide among equally good witnesses."""
        return self

    def thinned(self, table: Table, keep: Callable[[int, np.ndarray], np.ndarray]) -> Self:
        """The threat with shorter lists of categories. `keep(j, codes)` gives the positions to keep in one list.

        A column that a formula reads keeps all of its own.
        """
        return self

    def frozen(self, columns: Iterable[Hashable]) -> "Threat":
        """The same attacker, who has to leave these columns as they are."""
        return Frozen(self, tuple(columns), self.labels)

    def with_labels(self, labels: Iterable[Hashable] | None) -> Self:
        """The same threat for the rows of other classes."""
        return replace(self, labels=labels)  # type: ignore[type-var]

    def attackers(self, y: Labels, classes: np.ndarray) -> np.ndarray:
        """Which of the rows with the labels `y` may attack."""
        if self.labels is None:
            return np.ones(len(y), bool)
        for label in self.labels:
            if label not in classes.tolist():
                raise ValueError(f"The threat names the label {label!r}, but the classes are {classes.tolist()}.")
        return pd.Series(np.asarray(y), dtype=object).isin(list(self.labels)).to_numpy()


class PricedThreat(Threat):
    """A threat whose user states what each change costs."""

    def cost(self, X: TableLike, examples: TableLike) -> np.ndarray:
        """The least that each row pays to become its example.

        Parameters
        ----------
        X, examples : table
            The rows before and after the change, with the same columns.

        Returns
        -------
        ndarray
            One cost for each row, which is infinite if the threat does not allow that change within the budget.
        """
        frame = (source := source_of(X)).frame(range(len(source.names)))
        known = [replace(describe(cells), allows_unseen=True, allows_infinite=True) for _, cells in frame.items()]
        table = Table.of(source, known)
        after = Table.of(examples, table.columns)
        if len(after) != len(table):
            raise ValueError(f"There are {len(after)} examples for {len(table)} rows.")
        # A change may set a category that only the examples hold.
        columns, words = list(after.columns), [word for _, word in self.categories() if isinstance(word, str)]
        for j, column in enumerate(columns):
            if column.categories is not None and all(isinstance(category, str) for category in column.categories):
                columns[j] = replace(column, categories=tuple(dict.fromkeys([*column.categories, *words])))
        allowed = self.allowed_moves(replace(table, columns=tuple(columns))).require_complete()
        return allowed.cost(table.values, after.values)


@dataclass(frozen=True)
class Frozen(Threat):
    """Another threat, without the moves that change any of `columns`."""

    threat: Threat
    columns: tuple[Hashable, ...]
    labels: Any

    @property
    def names(self) -> Sequence[Hashable]:
        return [*self.threat.names, *self.columns]

    @property
    def is_idle_on_purpose(self) -> bool:
        return True

    def _scaled(self, factor: float) -> Self:
        return replace(self, threat=self.threat.scaled(factor))

    def categories(self) -> Iterable[tuple[Hashable, Any]]:
        return self.threat.categories()

    def movable(self, table: Table) -> np.ndarray:
        return self.threat.movable(table)

    def allowed_moves(self, table: Table, timeout: float = math.inf) -> AllowedMoves:
        allowed = self.threat.allowed_moves(table, timeout)
        return allowed.without(table.values, [table.position(name) for name in self.columns])

    def thinned(self, table: Table, keep: Callable[[int, np.ndarray], np.ndarray]) -> Self:
        return replace(self, threat=self.threat.thinned(table, keep))

    def derived_columns(self, table: Table) -> list[int]:
        return self.threat.derived_columns(table)

    def as_reported(self, cost: np.ndarray) -> np.ndarray:
        return self.threat.as_reported(cost)

    def describe(self, table: Table) -> list[str]:
        return [*self.threat.describe(table), f"but never {', '.join(map(str, self.columns))}"]


def check_threat(threat: object) -> None:
    """Refuse an argument that is no threat, such as a bare radius."""
    if not hasattr(threat, "allowed_moves"):
        raise TypeError(f"The threat is Changes, a Ball, a Box or Rules, not {threat!r}.")


def thinned_list(
    values: Collection[Any], table: Table, j: int, keep: Callable[[int, np.ndarray], np.ndarray]
) -> list[Any]:
    """One list of categories, for `Threat.thinned`."""
    listed = list(values)
    codes = np.array([table.code(j, value) for value in listed], float)
    return [listed[k] for k in np.unique(keep(j, codes))] if listed else []


def times(size: float, factor: float) -> float:
    """A product that is 0 if either number is, even when the other is infinite."""
    return size * factor if size and factor else 0.0


def range_moves(table: Table, down: np.ndarray, up: np.ndarray) -> AllowedMoves:
    ends, units = table.reach(down, up), np.ones(len(table.columns))
    return AllowedMoves(*ends, units, whole=table.whole_reach(down, up), is_summed=False)


def holds_numbers(table: Table, j: int) -> bool:
    """Whether a column that is no quantity has numbers all the same, and not flags or words."""
    dtype = table.dtypes[j]
    values = table.columns[j].categories or list(getattr(dtype, "categories", ()))
    return dtype.kind != "b" and len(values) > 0 and all(map(is_number, values))


def position(table: Table, name: Hashable) -> int:
    """Where a column is that a rule or a formula names. Those names are text, so "3" finds an array's column 3."""
    spelt = [j for j, other in enumerate(table.names) if str(other) == str(name)]
    return spelt[0] if len(spelt) == 1 else table.position(name)
