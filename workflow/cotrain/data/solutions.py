"""Turning the worked solutions of public data sets into plain text to learn from."""

import ast
import re
from contextlib import suppress

from cotrain.grading.markers import closing_hash_line, find_boxes

CALCULATOR_NOTE = re.compile(r"<<[^<>\n]*=[^<>\n]*>>")
ARITHMETIC = re.compile(r"(?:[\d.()+\s-]|[*/](?![*/])){1,200}", re.ASCII)  # safe to evaluate


def marks_answer(text: str) -> bool:
    return closing_hash_line(text) is not None or bool(find_boxes(text))


def plain_solution(text: str) -> str:
    """Drop GSM8K's `<<2+2=4>>` notes and closing `#### 4`, and unwrap boxes."""
    if closing_hash_line(text) is not None:
        text = text.rpartition("####")[0]
    for box in reversed(find_boxes(text)):
        text = text[: box.start] + box.content + text[box.end :]
    return CALCULATOR_NOTE.sub("", text).strip()


def tidy_numbers(text: str) -> str:
    """Write `51.0` as `51`."""
    return re.sub(r"(?<=\d)\.0+(?!\d)", "", text)


def worked_equation(equation: str, answer: str) -> str:
    """SVAMP's `( 76.0 - 25.0 )` as `76 - 25 = 51`, or nothing if that would be false."""
    from sympy import Rational, sympify  # slow to import

    if ARITHMETIC.fullmatch(equation):
        with suppress(SyntaxError, TypeError, ValueError, ZeroDivisionError):
            text = ast.unparse(ast.parse(tidy_numbers(equation)))
            return f"{text} = {answer}" if sympify(text, rational=True) == Rational(answer) else ""
    return equation  # it is more than arithmetic, so it cannot be checked
