"""The worker process: answers JSON requests on stdin with math-verify, until stdin closes.

Never import this module elsewhere. It is slow to load, and `main` alters sympy.
"""

import json
import logging
import os
import re
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, latex2sympy
from latex2sympy2_extended.math_normalization import NormalizationConfig
from math_verify.grader import should_treat_as_complex, verify
from sympy.parsing import sympy_parser

MEMORY_BYTES = 2 << 30
# math-verify takes a difference for zero when it vanishes at this many digits.
DIGITS = 500

_NORMALIZATION = NormalizationConfig(malformed_operators=True, nits=True, boxed="none")
_CONVERSION = ConversionConfig(lowercase_symbols=False)


def parse(formula: str) -> Any:
    """The whole formula or None. math-verify's own `parse` would settle for a fragment."""
    try:
        parsed = latex2sympy(
            formula,
            is_real=not should_treat_as_complex(formula),
            normalization_config=_NORMALIZATION,
            conversion_config=_CONVERSION,
        )
        # Once evaluated, rational numbers are compared exactly however small they are.
        parsed = parsed.doit() if isinstance(parsed, sympy.Expr) else parsed
        return None if parsed.has(sympy.nan, sympy.zoo) else parsed
    except Exception:  # the parser reports bad syntax as a plain Exception
        return None


def parses(formula: str) -> bool:
    return parse(formula) is not None


def equivalent(answer: str, gold: str) -> bool:
    if (expected := parse(gold)) is None:
        raise ValueError("the gold answer is not valid LaTeX")
    if (given := parse(answer)) is None:
        return False
    return verify(
        expected,
        given,
        numeric_precision=DIGITS,
        allow_set_relation_comp=True,
        timeout_seconds=None,
    )


def _parse_atom(text: str, *args: object, **kwargs: object) -> sympy.Atom:
    """Stands in for sympy's string parser, which calls `eval`. It also keeps decimals exact."""
    if text.isidentifier():  # sympy's own modules name symbols this way as they load
        return sympy.Symbol(text)
    if not re.fullmatch(r"-?[\d.]+(?:[eE][-+]?\d+)?", text):
        raise sympy.SympifyError(text)
    return sympy.Rational(text)


def main() -> None:
    replies, sys.stdout = sys.stdout.fileno(), sys.stderr
    logging.disable(logging.WARNING)  # math-verify warns that its own timeouts are off
    sympy_parser.parse_expr = _parse_atom
    with suppress(ValueError, OSError):  # the system may allow less, or have no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    # The kernel ends the process on this signal: in the middle of C code, or with no parent left.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGPROF})
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    equivalent(r"\frac{\sqrt{2}}{x}", r"(x + 1)^2")  # lazy imports must not use up a deadline

    questions: dict[str, Callable[..., bool]] = {"equivalent": equivalent, "parses": parses}
    os.write(replies, b'"ready"\n')
    for line in sys.stdin:
        request = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, request["cpu_seconds"])
        reply: bool | str
        try:
            reply = bool(questions[request["question"]](*request["formulas"]))
        except Exception as error:
            reply = f"{type(error).__name__}: {error}"
        signal.setitimer(signal.ITIMER_PROF, 0)
        os.write(replies, f"{json.dumps(reply)}\n".encode())


if __name__ == "__main__":
    main()
