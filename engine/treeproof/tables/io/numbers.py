"""Numbers as people write them: with either decimal mark, marks between thousands, and a currency or percent sign."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from treeproof.tables.grids import EXACT

_SPACE = " \u00a0\u202f"
_THOUSANDS = _SPACE + "'’"  # what may stand between thousands, besides the other mark
# A number under each decimal mark. India writes 1234567 as 12,34,567.
_NUMBER = {
    mark: rf"^[-+−]?((\d+|[1-9]\d{{0,2}}([{other}{_THOUSANDS}]\d{{3}})+{indian})([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][-+]?\d+)?$|^[-+−]?(?i:inf|infinity)$"
    for mark, other, indian in ((".", ",", r"|[1-9]\d?(,\d\d)+,\d{3}"), (",", ".", ""))
}
_UNIT = r"(?:[A-Z]{1,2}\$|[\p{Sc}%])"  # the letters are those of US$ or R$
_AMOUNT = rf"^([-+−(]?)[{_SPACE}]*{_UNIT}[{_SPACE}]*([^\pL%]+)$|^([^\pL%]+?)[{_SPACE}]*{_UNIT}(\)?)$"


class NumberParser:
    """Parses a column of text as numbers. With `allow_units`, they may have a currency or percent sign.

    `is_stored` marks the cells that a workbook stored as numbers. Those are in Python's spelling whatever the
    decimal mark is, so they are not rewritten, and are no evidence for a mark.
    """

    def __init__(self, cells: pa.ChunkedArray, is_stored: pa.ChunkedArray | None, allow_units: bool = True) -> None:
        self.cells, self.is_stored = cells, is_stored
        self.written = cells if is_stored is None else pc.if_else(is_stored, None, cells)
        self.bare, self.units = self.written, None  # each written cell without its unit, and that unit
        if allow_units and pc.any(pc.match_substring_regex(self.written, r"[\p{Sc}%]")).as_py():
            self.units = pc.struct_field(pc.extract_regex(self.written, f"(?P<unit>{_UNIT})"), "unit")
            self.bare = pc.replace_substring_regex(self.written, _AMOUNT, r"\1\2\3\4")
            self.bare = pc.replace_substring_regex(self.bare, r"^\((.*)\)$", r"-\1")  # accountants' negative amounts

    def is_number(self, mark: str) -> pa.ChunkedArray:
        """Whether each cell is a number under this decimal mark, or null where it is missing."""
        fits = pc.match_substring_regex(self.bare, _NUMBER[mark])
        return fits if self.is_stored is None else pc.or_kleene(fits, pc.and_(self.is_stored, self.cells.is_valid()))

    def required_mark(self) -> str | None:
        """The decimal mark that these cells need, if they are numbers under only one."""
        marks = [mark for mark in ".," if pc.all(self.is_number(mark)).as_py()]
        return marks[0] if len(marks) == 1 else None

    def first_match(self, pattern: str) -> str | None:
        at = pc.index(pc.match_substring_regex(self.written, pattern), True).as_py()
        return None if at < 0 else self.written[at].as_py()

    def mixed_units(self) -> tuple[str, str] | None:
        """Two cells in different units, if there are any.

        A number without a unit conflicts with percentages, since 7 may be 7% or 700%, but not with a currency.
        """
        if self.units is None:
            return None
        first = pc.index(self.units.is_valid(), True).as_py()
        differs = pc.not_equal(self.units, self.units[first])
        if self.units[first].as_py() == "%":
            differs = pc.coalesce(differs, pc.match_substring_regex(self.cells, "[1-9]|(?i:inf)"))
        other = pc.index(differs, True).as_py()
        return None if other < 0 else (self.cells[first].as_py(), self.cells[other].as_py())

    def parse(self, mark: str, exact: bool) -> pa.ChunkedArray:
        """The cells as floats. With `exact`, whole numbers that floats would round come back as integers."""
        plain = self.bare
        if mark == "," or not _is_plain(plain):
            plain = pc.replace_substring_regex(plain, f"[{_THOUSANDS}{'.,'.replace(mark, '')}]", "")
            plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "−", "-")
        if self.units is not None:
            # Dividing by 100 would round twice, and miss the number that a workbook stores for the same cell.
            hundredths = pc.binary_join_element_wise(plain, "e-2", "")
            plain = pc.if_else(pc.equal(self.units, "%").fill_null(False), hundredths, plain)
        if self.is_stored is not None:
            plain = pc.if_else(self.is_stored, self.cells, plain)
        floats = plain.cast(pa.float64())
        if exact and (pc.max(pc.abs(floats)).as_py() or 0) >= EXACT:
            with suppress(pa.ArrowInvalid):  # some are not whole, or are beyond 64 bits
                return pc.replace_substring_regex(plain, r"^\+|\.0*$", "").cast(pa.int64())
        return floats


def _is_plain(cells: pa.ChunkedArray) -> bool:
    """Whether Arrow reads these numbers as they are. It reads most, and trying is quicker than rewriting them."""
    with suppress(pa.ArrowInvalid):
        cells.cast(pa.float64())
        return True
    return False
