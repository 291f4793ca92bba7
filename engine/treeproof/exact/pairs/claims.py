"""One property as `prove` is given it: checking its arguments, and the pairs of rows that it is about."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from treeproof._support.validation import as_tuple, error_prefix, is_finite, require
from treeproof.threats import Changes, Threat, check_threat
from treeproof.threats.changes.formulas import find_column
from treeproof.threats.domains.region import Region
from treeproof.threats.domains.relations import Relation, Rising, Threatened

PROPERTIES = "monotone", "ignores", "matches", "stable"
Band = tuple[float, float]


class Demand(NamedTuple):
    """A pair breaks a claim if the score falls by more than the tolerance, and across the band if there is one."""

    tolerance: float
    band: Band | None


class Claim(NamedTuple):
    name: str  # one of the `PROPERTIES`
    columns: Mapping[Hashable, int]  # those that it names, with the way in which the score goes, or 0 for neither
    threat: Threat
    direction: int | None
    demand: Demand

    @classmethod
    def read(cls, properties: Mapping[str, Any], tolerance: Any, between: Any, direction: Any) -> Self:
        """`properties` has the argument of each, of which only one may be other than None."""
        if len(given := [name for name in PROPERTIES if properties.get(name) is not None]) != 1:
            raise ValueError(
                f"Give one of {', '.join(PROPERTIES)} at a time. This has {' and '.join(given) or 'none'}."
            )
        name, value = given[0], properties[given[0]]
        require(is_finite(tolerance) and tolerance >= 0, "The tolerance is a number of at least 0", tolerance)
        ends = as_tuple(between) or ()
        is_band = len(ends) == 2 and all(map(is_finite, ends)) and ends[0] <= ends[1]
        require(between is None or is_band, "between should be two numbers, with the lower one first", between)
        is_way = name == "stable" and _is_way(direction)
        require(direction is None or is_way, "direction is 1 or -1, and only for `stable`", direction)
        check_threat(threat := value if name == "stable" else Changes({}))
        demand = Demand(float(tolerance), (float(ends[0]), float(ends[1])) if is_band else None)
        return cls(name, _columns(name, value), threat, direction and int(direction), demand)

    @property
    def is_one_sided(self) -> bool:
        return self.name == "monotone" or self.direction is not None

    def relations(self, region: Region) -> list[tuple[Relation, list[int]]]:
        """Each kind of pair, with the signs by which its first score less its second is a violation."""
        if self.name == "stable":
            return [(_threatened(region, self.threat), [1, -1] if self.direction is None else [-self.direction])]
        ways = {_column(region, name): way for name, way in self.columns.items()}
        if self.name == "monotone":
            numbers = {j: region.with_span(j, region.spans[j].without_blank()) for j in ways}
            return [(Rising(_with_pairs(numbers[j], [j]), [j]), [way]) for j, way in ways.items()]
        # The rows of a pair can swap places, so one sign covers both, unless the models differ.
        return [(Relation(_with_pairs(region, list(ways)), list(ways)), [1] if ways else [1, -1])]


def _is_way(value: Any) -> bool:
    return is_finite(value) and abs(value) == 1


def _columns(name: str, value: Any) -> dict[Hashable, int]:
    if name == "monotone":
        is_valid = (
            isinstance(value, Mapping) and value and all(is_finite(way) and way in (1, 0, -1) for way in value.values())
        )
        require(is_valid and any(value.values()), "monotone maps one or more columns to 1 or -1", value)
        return {column: int(way) for column, way in value.items() if way}  # as for a booster, 0 claims nothing
    if name != "ignores":
        return {}
    names = (value,) if isinstance(value, str | int) else as_tuple(value)  # one name may stand for a list of one
    require(names and all(isinstance(each, Hashable) for each in names), "ignores lists one or more columns", value)
    return dict.fromkeys(names or (), 0)


def _column(region: Region, name: Hashable) -> int:
    with error_prefix("In the property,"):
        j = find_column(region.table, name)
    if j in region.derived:
        raise ValueError(f"Column {name!r} is derived, and cannot change alone. Name the columns that it follows from.")
    return j


def _with_pairs(region: Region, columns: Sequence[int]) -> Region:
    """Refuse columns in which no two rows can differ, since any claim about them would be true."""
    names = region.table.names
    for j in (j for j in columns if region.spans[j].size(region.table.grid[j]) < 2):
        raise ValueError(
            f"Column {names[j]!r} has only one value to compare in the domain, so there is no pair of rows to prove "
            "anything of. Give it more, with `min`, `max` or `values` in a Domain."
        )
    region.members()
    if columns and region.pins(columns):
        raise ValueError(
            f"The domain's conditions let no two rows differ only in {' or '.join(repr(names[j]) for j in columns)}, "
            "so there is no pair to prove anything of. Name the columns that have to change together."
        )
    return region


def _threatened(region: Region, threat: Threat) -> Relation:
    table = region.table
    moving = set(np.flatnonzero(threat.movable(table)).tolist()) - threat.row_facts(table).derived.keys()
    for j in moving if threat.lists_columns else ():
        _column(region, table.names[j])
    for j in moving & table.whole_numbers().keys():
        raise ValueError(f"The threat moves column {table.names[j]!r}, and `stable` takes no integers beyond 2**52.")
    return Threatened(region, sorted(moving - region.derived.keys()), threat)
