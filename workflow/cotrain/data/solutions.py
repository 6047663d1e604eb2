"""Turning the worked solutions of public data sets into plain text to learn from."""

import ast
import operator
import re
from fractions import Fraction

from cotrain.grading.markers import closing_hash_line, find_boxes

CALCULATOR_NOTE = re.compile(r"<<[^<>\n]*=[^<>\n]*>>")
OPERATIONS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def marks_answer(text: str) -> bool:
    return closing_hash_line(text) is not None or bool(find_boxes(text))


def plain_solution(text: str) -> str:
    """Without GSM8K's `<<2+2=4>>` notes and closing `#### 4`, and with boxes unwrapped."""
    if closing_hash_line(text) is not None:
        text = text.rpartition("####")[0]
    for box in reversed(find_boxes(text)):
        text = text[: box.start] + box.content + text[box.end :]
    return CALCULATOR_NOTE.sub("", text).strip()


def tidy_numbers(text: str) -> str:
    """`51.0` as `51`."""
    return re.sub(r"(?<=\d)\.0+(?!\d)", "", text)


def worked_equation(equation: str, answer: str) -> str:
    """SVAMP's `( 76.0 - 25.0 )` as `76 - 25 = 51`, or nothing if that would be false."""
    try:
        expression = ast.parse(tidy_numbers(equation), mode="eval").body
        agrees = _value(expression) == Fraction(answer)
    except ZeroDivisionError:
        return ""
    except (SyntaxError, ValueError):
        return equation  # more than arithmetic, so it cannot be checked
    return f"{ast.unparse(expression)} = {answer}" if agrees else ""


def _value(node: ast.expr) -> Fraction:
    match node:
        case ast.Constant(value=int() | float() as number):
            return Fraction(str(number))
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATIONS:
            return OPERATIONS[type(op)](_value(left), _value(right))
    raise ValueError("not arithmetic")
