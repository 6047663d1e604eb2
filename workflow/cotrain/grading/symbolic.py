"""Compare formulas with math-verify. Only the worker imports this module, which alters sympy."""

import logging
import re
from fractions import Fraction
from itertools import combinations
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, _Latex2Sympy
from latex2sympy2_extended.math_normalization import NormalizationConfig, normalize_latex
from math_verify.grader import verify

from cotrain.grading.notation import FUNCTIONS, GROUPED_DIGITS, split_outside_brackets

# math-verify takes a difference for zero when it vanishes at this many digits.
_OPTIONS = {"numeric_precision": 500, "allow_set_relation_comp": True, "timeout_seconds": None}
_NORMALIZATION = NormalizationConfig(malformed_operators=True, nits=True, boxed="none")
# Names that the parser would refuse, shorten or take for something else: E_1, x', I, \gamma.
_NAME = re.compile(r"((?:\\gamma|[A-Za-z])(?:_(?:\{[^{}]*\}|\\?\w)|'+)|\\gamma|I)|\\[a-zA-Z]+")
_SET_BUILDER = re.compile(r"\A\\\{ ?\w(?: ?\\in ?\\mathbb\{R\})? ?(?:\\mid|[|:])(.*)\\\}\Z")


class _Parser(_Latex2Sympy):
    def convert_atom_expr(self, atom: Any) -> Any:
        return super().convert_atom_expr(atom).subs(sympy.Symbol("i", real=self.is_real), sympy.I)

    def convert_postfix_list(self, factors: list[Any], i: int = 0) -> Any:
        """Multiply in `4(5)`, which the library adds up as it does the mixed number `4 1/5`."""
        written = " ".join(factor.getText() for factor in factors[i : i + 2])
        if re.fullmatch(r"[\d.]+ [\d.].*", written):
            raise ValueError("two numbers side by side are no product")
        mixed = re.fullmatch(r"\d+ \\frac\{(\d+)\}\{(\d+)\}", written)
        if factors[i + 1 :] and not (mixed and int(mixed[1]) < int(mixed[2])):
            first = self.convert_postfix(factors[i])
            if isinstance(first, sympy.Integer):
                return first * self.convert_postfix_list(factors, i + 1)
        return super().convert_postfix_list(factors, i)


def equivalent(answer: str, gold: str, tolerance: Fraction | None = None) -> bool:
    try:
        given, expected = _parse(answer), _parse(gold)
        if tolerance:
            return bool(abs(given - expected) <= tolerance)
    except Exception:  # the parser reports bad syntax as a plain Exception
        return False
    return bool(verify(expected, given, **_OPTIONS))


def _parse(formula: str) -> Any:
    """Parse the whole formula, where math-verify's own `parse` would settle for a fragment."""
    formula = _SET_BUILDER.sub(r"\1", formula)
    formula = re.sub(rf"^{GROUPED_DIGITS}", lambda digits: digits[0].replace(",", ""), formula)
    if len(parts := split_outside_brackets(formula, r",? or |,")) > 1:
        cases = [_parse(part) for part in parts]
        ranges = [case if isinstance(case, sympy.Set) else case.as_set() for case in cases]
        overlap = any(not (one & other).is_empty for one, other in combinations(ranges, 2))
        if overlap or len(sympy.Tuple(*cases).free_symbols) > 1:
            raise ValueError("these are rival answers, and not the pieces of one range")
        return sympy.Union(*ranges)
    formula = re.sub(rf"(?<![\\a-zA-Z])(?={FUNCTIONS}\b)", r"\\", _NAME.sub(_symbol, formula))
    degree = r"(\1\\pi/180)" if re.search("sin|cos|tan|cot|sec|csc", formula) else r"\1"
    formula = re.sub(r"([\d.]*) ?°", degree, formula).replace(r"\ldots", "?")
    is_real = None if re.search("(?<![<>])=", formula) else True  # or x^2 = -1 would be x^2 = -2
    parser = _Parser(is_real=is_real, config=ConversionConfig(lowercase_symbols=False))
    parsed = parser.parse(normalize_latex(formula, _NORMALIZATION))
    # Once evaluated, rational numbers are compared exactly however small they are.
    parsed = parsed.doit() if isinstance(parsed, sympy.Expr) else parsed
    if parsed.has(sympy.nan, sympy.zoo):
        raise ValueError("the formula has no value")
    return parsed


def _symbol(name: re.Match[str]) -> str:
    spelling = re.sub(r"[\\{} ]", "", name[0]).replace("'", "prime")
    return rf"\text{{{spelling}}}" if name[1] else name[0]


def _parse_atom(text: str, *args: object, **kwargs: object) -> sympy.Atom:
    """Stand in for sympy's string parser, which calls `eval`. This also keeps decimals exact."""
    if text.isidentifier():  # sympy's own modules name symbols this way as they load
        return sympy.Symbol(text)
    if not re.fullmatch(r"-?[\d.]+(?:[eE][-+]?\d+)?", text):
        raise sympy.SympifyError(text)
    return sympy.Rational(text)


logging.disable(logging.WARNING)  # math-verify warns that its own timeouts are off
sympy.parsing.sympy_parser.parse_expr = _parse_atom
equivalent(r"\frac{\sqrt{2}}{x}", r"(x + 1)^2")  # lazy imports must not use up a deadline
