"""Turning the worked solutions of public data sets into plain text to learn from."""

import ast
import operator
import re
from fractions import Fraction

CALCULATOR_NOTE = re.compile(r"<<[^<>\n]*=[^<>\n]*>>")
ANSWER_LINE = re.compile(r"(?<!#)####\s*[^\n#]*\Z")
BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
BRACE = re.compile(r"\\.|[{}]")
OPERATIONS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def marks_answer(text: str) -> bool:
    return bool(ANSWER_LINE.search(text) or BOX.search(text))


def plain_solution(text: str) -> str:
    """Without GSM8K's `<<2+2=4>>` notes and closing `#### 4`, and with boxes unwrapped."""
    text = CALCULATOR_NOTE.sub("", ANSWER_LINE.sub("", text))
    while (box := BOX.search(text)) and (end := _closing_brace(text, box.end())):
        text = text[: box.start()] + text[box.end() : end] + text[end + 1 :]
    return text.strip()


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


def _closing_brace(text: str, start: int) -> int | None:
    depth = 1
    for token in BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth == 0:
            return token.start()
    return None
