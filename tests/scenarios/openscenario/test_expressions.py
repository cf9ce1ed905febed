"""Expressions mean what arithmetic says, and nothing else is taken."""

import math
from random import Random

import pytest

from hdsim_scenarios.openscenario.expressions import MAX_DEPTH, MAX_LENGTH, resolve

SCOPE = {"a": 3.0, "text": "-1", "word": "car", "yes": True}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("${1 + 2 * 3}", 7.0),
        ("${10 - 4 - 3}", 3.0),
        ("${-$a * -2}", 6.0),
        ("${8 / 4 / 2}", 1.0),
        ("${-7 % 4}", -3.0),
        ("${round(2.5) + round(-2.5) + round(0.5)}", 1.0),
        ("${pow(2, 1 + 2) + min(1, 2) * sign(-4)}", 7.0),
        ("${cos(pi)}", -1.0),
        ("${1e3 + .5}", 1000.5),
        ("${$text * 2}", -2.0),
        ("${not $yes or $a > 2 and true}", True),
        (" $word ", "car"),
        ("plain", "plain"),
    ],
)
def test_the_value(text, value):
    assert resolve(text, SCOPE) == value


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("${1 / 0}", "divides by zero"),
        ("${sqrt(-1)}", "`sqrt` has no value for -1"),
        ("${pow(10, 1000)}", "too large"),
        ("${1e308 * 10}", "not a number"),
        ("${$word + 1}", "'car' is not a number"),
        ("$b", "'b' is not declared"),
        ("${1 +}", "ends too soon"),
        ("${(1}", "is expected"),
        ("${1", "closing brace"),
        ("${__import__('os')}", "is no number, parameter or function"),
        ("${" + "(" * 2 * MAX_DEPTH + "}", "nested deeper"),
        ("${1" + "+1" * 2 * MAX_DEPTH + "}", "nested deeper"),
        ("${" + "1" * MAX_LENGTH + "}", "longer than"),
    ],
)
def test_a_fault_is_named(text, cause):
    with pytest.raises(ValueError, match=cause):
        resolve(text, SCOPE)


def _tree(random, depth):
    """Text with no more brackets than it needs, its value, and how tightly it binds."""
    if not depth or random.random() < 0.2:
        return ("$a", 3.0, 3) if random.random() < 0.3 else (str(n := random.randint(1, 9)), n, 3)
    sign = random.choice("+-*/")
    (left, a, left_binds), (right, b, right_binds), binds = (
        _tree(random, depth - 1),
        _tree(random, depth - 1),
        1 + (sign in "*/"),
    )
    text = f"{left if left_binds >= binds else f'({left})'}{sign}{right if right_binds > binds else f'({right})'}"
    return (text, {"+": a + b, "-": a - b, "*": a * b, "/": a / b}[sign], binds) if b else (left, a, left_binds)


def test_random_arithmetic_agrees_with_pythons():
    random = Random(0)
    for _ in range(500):
        text, value, _ = _tree(random, 5)
        assert math.isclose(resolve(f"${{{text}}}", SCOPE), value), text


def test_random_tokens_give_a_finite_value_or_a_cause():
    random, outcomes = Random(1), set()
    tokens = ["1", "0", "$a", "$word", "$", "(", ")", ",", "-", "/", "%", "*", "pow", "sqrt", "not", "<", ".", "}", "é"]
    for _ in range(3000):
        try:
            value = resolve("${" + " ".join(random.choices(tokens, k=random.randint(0, 5))) + "}", SCOPE)
        except ValueError:
            outcomes.add("refused")
        else:
            outcomes.add("taken")
            assert isinstance(value, str) or math.isfinite(value)
    assert outcomes == {"taken", "refused"}
