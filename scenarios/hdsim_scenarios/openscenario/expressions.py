"""Parses and evaluates OpenSCENARIO's expressions, `${...}`, by precedence climbing. Nothing is ever executed."""

import math
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache

from hdsim.errors import suggest

Value = float | bool | str
Scope = Mapping[str, Value]
Expression = Callable[[Scope], Value]

MAX_LENGTH, MAX_DEPTH = 4000, 100  # characters; levels of brackets and operators

_TOKEN = re.compile(r"\s*(\$?[A-Za-z_]\w*|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|[<>=!]=|\S)", re.ASCII)
_CONSTANTS: dict[str, Value] = {"pi": math.pi, "true": True, "false": False}
_FUNCTIONS: dict[str, tuple[int, Callable[..., float]]] = {
    **{
        name: (1, getattr(math, name))
        for name in ("floor", "ceil", "sqrt", "sin", "cos", "tan", "asin", "acos", "atan")
    },
    "round": (1, lambda x: math.copysign(math.floor(abs(x) + 0.5), x)),
    "sign": (1, lambda x: (x > 0.0) - (x < 0.0)),
    "abs": (1, abs),
    "pow": (2, math.pow),
    "min": (2, min),
    "max": (2, max),
}
# By operator: how tightly it binds. Comparisons are esmini's addition to the standard.
_OPERATORS: dict[str, tuple[int, Callable[[float, float], float | bool]]] = {
    "or": (1, lambda a, b: bool(a or b)),
    "and": (2, lambda a, b: bool(a and b)),
    "==": (4, operator.eq),
    "!=": (4, operator.ne),
    "<": (4, operator.lt),
    "<=": (4, operator.le),
    ">": (4, operator.gt),
    ">=": (4, operator.ge),
    "+": (5, operator.add),
    "-": (5, operator.sub),
    "*": (6, operator.mul),
    "/": (6, operator.truediv),
    "%": (6, math.fmod),
}
_NOT, _MINUS = 3, 7


def as_number(value: Value) -> float:
    """Raises `ValueError` unless the value is a finite number, or the text of one."""
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or (isinstance(value, str) and "_" in value):
        raise ValueError(f"{value!r:.60} is not a number")
    return number


def as_text(value: Value) -> str:
    return value if isinstance(value, str) else str(value).lower() if isinstance(value, bool) else f"{value:.15g}"


def resolve(text: str, scope: Scope) -> Value:
    """The value of an attribute: plain text, `$name` or `${expression}`. Raises `ValueError` with the cause."""
    if not (text := text.strip()).startswith("$"):
        return text
    if not text.startswith("${"):
        return _look_up(text[1:], scope)
    try:
        value = _parse(text)(scope)
    except ZeroDivisionError:
        raise ValueError("it divides by zero") from None
    except OverflowError:
        raise ValueError("its value is too large") from None
    return as_number(value) if isinstance(value, float) else value


def _look_up(name: str, scope: Scope) -> Value:
    try:
        return scope[name]
    except KeyError:
        raise ValueError(
            f"the parameter {name!r:.60} is not declared. {suggest(name, scope):.400}".rstrip(".")
        ) from None


def _call(name: str, function: Callable[..., float | bool], arguments: list[Expression]) -> Expression:
    def call(scope: Scope) -> Value:
        numbers = [as_number(argument(scope)) for argument in arguments]
        try:
            result = function(*numbers)
        except ValueError:
            raise ValueError(f"`{name}` has no value for {', '.join(map(as_text, numbers))}") from None
        return result if isinstance(result, bool) else float(result)

    return call


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = ["", *_TOKEN.findall(text)[::-1]]

    def expect(self, wanted: str) -> None:
        if (token := self._tokens.pop()) != wanted:
            found = f"has {token!r:.40}" if token else "ends"
            raise ValueError(f"it {found} where {f'{wanted!r} is' if wanted else 'its end is'} expected")

    def expression(self, tighter_than: int, depth: int) -> Expression:
        left = self._operand(depth + 1)
        while (name := self._tokens[-1]) in _OPERATORS and _OPERATORS[name][0] > tighter_than:
            (binding, function), depth = _OPERATORS[self._tokens.pop()], depth + 1
            left = _call(name, function, [left, self.expression(binding, depth)])
        return left

    def _operand(self, depth: int) -> Expression:
        if depth > MAX_DEPTH:
            raise ValueError(f"it is nested deeper than the limit of {MAX_DEPTH}")
        token = self._tokens.pop()
        if token in ("-", "+", "not"):
            function = {"-": operator.neg, "+": operator.pos, "not": operator.not_}[token]
            return _call(token, function, [self.expression(_NOT if token == "not" else _MINUS, depth)])  # type: ignore[arg-type]
        if token == "(":
            inner = self.expression(0, depth)
            self.expect(")")
            return inner
        if token in _FUNCTIONS:
            arguments = []
            for separator in ("(", ",")[: _FUNCTIONS[token][0]]:
                self.expect(separator)
                arguments.append(self.expression(0, depth))
            self.expect(")")
            return _call(token, _FUNCTIONS[token][1], arguments)
        if token.startswith("$"):
            return lambda scope: _look_up(token[1:], scope)
        if token in _CONSTANTS or token.lstrip(".")[:1].isdigit():
            value = _CONSTANTS[token] if token in _CONSTANTS else as_number(token)
            return lambda _: value
        raise ValueError(f"{token!r:.40} is no number, parameter or function" if token else "it ends too soon")


@lru_cache(maxsize=4096)
def _parse(text: str) -> Expression:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"it is longer than the limit of {MAX_LENGTH:,} characters")
    if not text.endswith("}"):
        raise ValueError("it lacks its closing brace")
    parser = _Parser(text[2:-1])
    expression = parser.expression(0, 0)
    parser.expect("")
    return expression
