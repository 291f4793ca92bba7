"""The small language of `derived` and `require`. An expression is parsed here into steps, and is never run as code."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from treeproof._support.spelling import did_you_mean
from treeproof._support.validation import require, show

MAX_LENGTH = 1000
MAX_NESTING = 20


_COMPARISONS = {"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal", "==": "equal", "!=": "differs"}
# Each function, with the fewest and the most arguments that it takes, and those in words.
_FUNCTIONS = {
    "abs": (1, 1, "one argument"),
    "log": (1, 1, "one argument"),
    "min": (2, MAX_LENGTH, "two or more arguments"),
    "max": (2, MAX_LENGTH, "two or more arguments"),
    "round": (1, 2, "a number, and optionally its decimal places"),
    "finite": (1, 1, "one argument"),
    "fill": (2, 2, "a number, and what takes its place if it is blank"),
    "float64": (1, 1, "one argument"),
    "missing": (1, 1, "one argument"),
    "old": (1, 1, "the name of a column"),
}
TESTS = (*_COMPARISONS.values(), "and", "or", "not", "missing")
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
    is_old: bool = False  # for a column: whether it is read as it was before the attack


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
        return self.steps[-1].kind == COLUMN or (self.steps[-1].kind == CALL and self.steps[-1].value in TESTS)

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
        self.chain(self.both, {"or": "or"})

    def both(self) -> None:
        self.chain(self.negation, {"and": "and"})

    def negation(self) -> None:
        if token := self.take("not"):
            self.nested(self.negation)
            self.call("not", token, 1)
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
                self.call("and", token, 2)
            if len(self.steps) > 2 * MAX_LENGTH:  # each chain inside another doubles the steps
                self.fail(token, "too many comparisons are chained inside one another.")

    def sum(self) -> None:
        self.chain(self.product, {"+": "add", "-": "subtract"})

    def product(self) -> None:
        self.chain(self.signed, {"*": "multiply", "/": "divide"})

    def signed(self) -> None:
        if token := self.take("-", "+"):
            self.nested(self.signed)
            self.call("negative" if token.text == "-" else "positive", token, 1)
            return
        self.value()
        if token := self.take("**", "^"):
            self.nested(self.signed)
            self.call("power", token, 2)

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
        function, start, count = name.text.lower(), len(self.steps), 0
        fewest, most, in_words = _FUNCTIONS[function]
        while not count or self.take(","):
            self.nested(self.either)
            count += 1
        self.close()
        is_column = [step.kind for step in self.steps[start:]] == [COLUMN]
        if not fewest <= count <= most or (function == "old" and not is_column):
            self.fail(name, f"{name.text} takes {in_words}.")
        if function == "old":
            self.steps[-1] = self.steps[-1]._replace(is_old=True)
        else:
            self.call(function, name, count)

    def chain(self, operand: Callable[[], None], operators: dict[str, str]) -> None:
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

    def call(self, function: str, token: _Token, count: int) -> None:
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
