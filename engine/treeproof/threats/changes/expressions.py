"""The small language of `derived` and `require`. An expression is parsed here into steps, and is never run as code."""

import re
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple, NoReturn

import numpy as np

from treeproof._support.spelling import did_you_mean
from treeproof._support.validation import require, show
from treeproof.tables.decimals import as_printed
from treeproof.tables.grids import grid_of

MAX_LENGTH = 1000
MAX_NESTING = 20


def is_true(x: np.ndarray) -> np.ndarray:
    """A number counts as true unless it is 0 or missing."""
    return np.asarray((x < 0) | (x > 0))


def differs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Every comparison with a missing value is false, and so is this one."""
    return np.asarray((a < b) | (a > b))


def _both(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.asarray(is_true(a) & is_true(b))


def _either(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.asarray(is_true(a) | is_true(b))


def _is_false(x: np.ndarray) -> np.ndarray:
    return ~is_true(x)


def _least(*values: np.ndarray) -> np.ndarray:
    return reduce(np.minimum, values)


def _greatest(*values: np.ndarray) -> np.ndarray:
    return reduce(np.maximum, values)


def _round(x: np.ndarray, places: Any = 0.0) -> np.ndarray:
    scale = (10.0 ** abs(np.float64(places))).astype(x.dtype)  # a negative power of ten is no exact float
    return np.where(places >= 0, np.rint(x * scale) / scale, np.rint(x / scale) * scale)


def finite(x: np.ndarray) -> np.ndarray:
    return np.where(np.isinf(x), x.dtype.type(np.nan), x)


def fill(x: np.ndarray, value: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(x), value, x)


def as_float64(x: np.ndarray) -> np.ndarray:
    """The decimal that each number prints as, in float64."""
    return as_printed(x.ravel().astype(np.float64), grid_of(x.dtype)).reshape(x.shape)


_COMPARISONS: dict[str, Callable] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": differs,
}
# Each function, with the fewest and the most arguments that it takes, and those in words.
_FUNCTIONS: dict[str, tuple[Callable, int, int, str]] = {
    "abs": (np.abs, 1, 1, "one argument"),
    "log": (np.log, 1, 1, "one argument"),
    "min": (_least, 2, MAX_LENGTH, "two or more arguments"),
    "max": (_greatest, 2, MAX_LENGTH, "two or more arguments"),
    "round": (_round, 1, 2, "a number, and optionally its decimal places"),
    "finite": (finite, 1, 1, "one argument"),
    "fill": (fill, 2, 2, "a number, and what takes its place if it is blank"),
    "float64": (as_float64, 1, 1, "one argument"),
    "missing": (np.isnan, 1, 1, "one argument"),
}
_TESTS = (*_COMPARISONS.values(), _both, _either, _is_false, np.isnan)
_INSTEAD = {"=": "==", "&": "and", "|": "or", "!": "not", "~": "not", "≤": "<=", "≥": ">=", "×": "*", "−": "-"}
_TOKEN = re.compile(
    r"""(?P<number>([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?)
      | (?P<word>[^\W0-9]\w*)
      | (?P<quoted>`[^`]+`)
      | (?P<text>"[^"]*"|'[^']*')
      | (?P<sign>\*\*|[<>=!]=|\S)""",
    re.VERBOSE,
)

NUMBER, TEXT, COLUMN, CALL = range(4)


class Step(NamedTuple):
    """Put a number, a text or a column on a stack, or call a function on the `arity` values at its top."""

    kind: int
    value: Any
    place: int  # in the expression's text, from 0
    arity: int = 0


class Expression(NamedTuple):
    """A parsed expression. Its steps are a flat list, so that nothing which reads or copies it has to recurse."""

    title: str  # how messages name it
    text: str
    steps: tuple[Step, ...]

    @property
    def reads(self) -> list[str]:
        return list(dict.fromkeys(step.value for step in self.steps if step.kind == COLUMN))

    @property
    def is_condition(self) -> bool:
        """Whether it ends in a test, or is one column, which may be a flag."""
        return self.steps[-1].kind == COLUMN or self.steps[-1].value in _TESTS

    def at(self, place: int) -> str:
        """The start of a message about one place in it."""
        rest = self.text[place:].strip()
        where = f"character {place + 1} ({show(rest[:20] + '...' * (len(rest) > 20))})" if rest else "its end"
        return f"{self.title}, at {where}:"


def parse_expression(text: Any, title: str) -> Expression:
    """Check an expression as far as that needs no table. An error starts with its `title` and the place."""
    require(isinstance(text, str) and text.strip(), f"{title} should be an expression, written as text", text)
    if len(text) > MAX_LENGTH:
        raise ValueError(f"{title} has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    return _Parser(Expression(title, text, ())).parse()


class _Token(NamedTuple):
    kind: str | None  # a group of `_TOKEN`, or None at the end
    text: str
    place: int


class _Parser:
    """Recursive descent, with a method for each level of precedence, from the loosest. The order is Python's."""

    def __init__(self, expression: Expression) -> None:
        tokens = [_Token(m.lastgroup, m.group(), m.start()) for m in _TOKEN.finditer(expression.text)]
        self.tokens = [_Token(None, "", len(expression.text)), *reversed(tokens)]  # the next one is last
        self.expression, self.depth = expression, 0
        self.steps: list[Step] = []

    def parse(self) -> Expression:
        self.either()
        if self.tokens[-1].kind is not None:
            self.expected("an operator")
        return self.expression._replace(steps=tuple(self.steps))

    def either(self) -> None:
        self.chain(self.both, {"or": _either})

    def both(self) -> None:
        self.chain(self.negation, {"and": _both})

    def negation(self) -> None:
        if token := self.take("not"):
            self.nested(self.negation)
            self.call(_is_false, token, 1)
        else:
            self.comparison()

    def comparison(self) -> None:
        """`a < b < c` stands for `a < b and b < c`."""
        self.sum()
        middle: list[Step] = []
        while token := self.take(*_COMPARISONS):
            self.steps += middle
            start = len(self.steps)
            self.sum()
            is_chained, middle = bool(middle), self.steps[start:]
            self.call(_COMPARISONS[token.text], token, 2)
            if is_chained:
                self.call(_both, token, 2)
            if len(self.steps) > 2 * MAX_LENGTH:  # each chain inside another doubles the steps
                self.fail(token, "too many comparisons are chained inside one another.")

    def sum(self) -> None:
        self.chain(self.product, {"+": np.add, "-": np.subtract})

    def product(self) -> None:
        self.chain(self.signed, {"*": np.multiply, "/": np.divide})

    def signed(self) -> None:
        if token := self.take("-", "+"):
            self.nested(self.signed)
            self.call(np.negative if token.text == "-" else np.positive, token, 1)
            return
        self.value()
        if token := self.take("**", "^"):
            self.nested(self.signed)
            self.call(np.power, token, 2)

    def value(self) -> None:
        kind, text, place = token = self.tokens[-1]
        if self.take("("):
            self.nested(self.either)
            self.close()
            return
        if kind in (None, "sign") or text.lower() in ("and", "or", "not"):
            self.expected("a number, a column or a bracket")
        self.tokens.pop()
        if kind == "word" and self.take("("):
            self.function(token)
        elif kind == "number" or text.lower() in ("true", "false"):
            self.steps.append(Step(NUMBER, float(text if kind == "number" else text.lower() == "true"), place))
        else:
            self.steps.append(Step(TEXT if kind == "text" else COLUMN, text if kind == "word" else text[1:-1], place))

    def function(self, name: _Token) -> None:
        if name.text.lower() not in _FUNCTIONS:
            hint = did_you_mean(name.text, _FUNCTIONS) or f"; the functions are {', '.join(_FUNCTIONS)}."
            self.fail(name, f"there is no function {show(name.text)}{hint}")
        function, fewest, most, in_words = _FUNCTIONS[name.text.lower()]
        count = 0
        while not count or self.take(","):
            self.nested(self.either)
            count += 1
        self.close()
        if not fewest <= count <= most:
            self.fail(name, f"{name.text} takes {in_words}.")
        self.call(function, name, count)

    def chain(self, operand: Callable[[], None], operators: dict[str, Callable]) -> None:
        operand()
        while token := self.take(*operators):
            operand()
            self.call(operators[token.text.lower()], token, 2)

    def nested(self, part: Callable[[], None]) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.fail(self.tokens[-1], f"it nests more than {MAX_NESTING} deep.")
        part()
        self.depth -= 1

    def take(self, *texts: str) -> _Token | None:
        return self.tokens.pop() if self.tokens[-1].text.lower() in texts else None

    def close(self) -> None:
        if not self.take(")"):
            self.expected("an operator or a closing bracket")

    def call(self, function: Callable, token: _Token, count: int) -> None:
        self.steps.append(Step(CALL, function, token.place, count))

    def expected(self, what: str) -> NoReturn:
        token = self.tokens[-1]
        if token.text in _INSTEAD:
            self.fail(token, f"write {_INSTEAD[token.text]} in place of {token.text}.")
        if token.text in ("`", '"', "'"):
            self.fail(token, "this quote is not closed.")
        could_be_name = token.kind in ("word", "number") or token.text == "."
        hint = " Put a column's name in `backticks` if it has spaces or signs." * could_be_name
        self.fail(token, f"{what} should come here.{hint}")

    def fail(self, token: _Token, cause: str) -> NoReturn:
        raise ValueError(f"{self.expression.at(token.place)} {cause}")
