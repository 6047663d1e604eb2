"""Rules that recompute a solution's sums, to teach an evaluator to check each step."""

import ast
import operator
import random
import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from cotrain.core.problem import Problem

_NUMBER = r"(?:\d{1,3}(?:,\d{3})+|\d{1,15})(?:\.\d{1,15})?|\.\d{1,15}"
_TERM = rf"\(* ?\$?(?:{_NUMBER}) ?\)*"
# Only a whole sum counts: not the end of `2y + 3 - 1 = 2`, nor the start of `4 * 5 = 2 * 10`.
_SUM = re.compile(
    rf"({_TERM}(?: ?[-+*/x×÷] ?{_TERM}){{1,20}}) ?= ?\$?(-?(?:{_NUMBER}))"
    r"(?![\d%]|[.,: ]\d| ?[-+*/x×÷] ?[$(.\d])"
)
_CONTINUED = re.compile(r"(?:[\w.,%:^]|[-+*/×÷^] ?\$?|\b[x] |\d )\Z")
_WHOLE_NUMBER = re.compile(rf"(?<![\d.,])(?:{_NUMBER})")
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


class Sum(NamedTuple):
    expression: str
    claim: str
    value: Fraction
    place: tuple[int, int]  # of the claim

    @property
    def holds(self) -> bool:
        """Return whether the claim is the value, or the value rounded to as many decimals."""
        decimals = len(self.claim.partition(".")[2])
        slack = Fraction(1, 2 * 10**decimals) if decimals else 0
        return abs(_number(self.claim) - self.value) <= slack

    def __str__(self) -> str:
        if self.holds:
            return f"{self.expression} is {self.claim}."
        return f"{self.expression} is {_written(self.value)}, not {self.claim}."


def sums_in(text: str) -> list[Sum]:
    found = []
    for match in _SUM.finditer(text):
        expression = match[1].strip()
        if _CONTINUED.search(text, 0, match.start() + match[1].index(expression)):
            continue
        if (value := _evaluate(expression)) is not None:
            found.append(Sum(expression, match[2], value, match.span(2)))
    return found


def check_steps(steps: Sequence[str], right: bool) -> list[tuple[str, bool]] | None:
    """Return an analysis and a verdict for each step, or None if they would not fit `right`.

    No rule can place a fault outside the sums. A right step may well be one that the worked
    solution lacks.
    """
    checks = [
        (" ".join(map(str, own)), all(one.holds for one in own)) for own in map(sums_in, steps)
    ]
    return checks if all(holds for _, holds in checks) == right else None


def corrupted(problem: Problem, chance: random.Random) -> tuple[str, str] | None:
    """Return the worked solution with one wrong result, carried through, and its new answer.

    It is None if that could spoil anything else: a sum that cannot be read, or an equal number.
    """
    text, answer = problem.solution or "", problem.answer or ""
    if not (sums := sums_in(text)) or not all(one.holds for one in sums):
        return None
    first = chance.randrange(len(sums))
    if text[sums[first].place[1] :].count("=") != len(sums) - first - 1:
        return None
    slip = chance.choice([1, 2, 3, 10] if sums[first].value <= 10 else [-10, -2, -1, 1, 2, 10])
    for place in range(first, len(sums)):
        if len(now := sums_in(text)) != len(sums):
            return None
        one = now[place]
        if place == first or not one.holds:
            old, new = _number(one.claim), _written(one.value + slip * (place == first))
            start, end = one.place
            if old in map(_number, _WHOLE_NUMBER.findall(f"{problem.question} {text[:start]}")):
                return None
            text = text[:start] + new + _replaced(text[end:], old, new)
            answer = _replaced(answer, old, new)
    return (text, answer) if answer != problem.answer else None


def _replaced(text: str, old: Fraction, new: str) -> str:
    return _WHOLE_NUMBER.sub(lambda found: new if _number(found[0]) == old else found[0], text)


def _evaluate(expression: str) -> Fraction | None:
    source = expression.translate(str.maketrans("x×÷", "**/", "$,"))

    def value(node: ast.expr) -> Fraction:
        if isinstance(node, ast.BinOp):
            return Fraction(_OPERATORS[type(node.op)](value(node.left), value(node.right)))
        return Fraction(ast.get_source_segment(source, node) or "")

    try:
        return value(ast.parse(source, mode="eval").body)
    except (SyntaxError, ValueError, ZeroDivisionError):
        return None


def _number(text: str) -> Fraction:
    return Fraction(text.replace(",", ""))


def _written(value: Fraction) -> str:
    return str(value) if value.denominator == 1 else f"{float(value):.2f}".rstrip("0").rstrip(".")
