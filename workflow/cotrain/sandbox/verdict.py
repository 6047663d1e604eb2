"""Grade a program against unit tests.

The program and the judge, which runs the tests, are in separate sandboxes. The program is sent
arguments and sends back plain data. It sees no test, and only the judge's report can pass it.
"""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Literal

from cotrain.config.sandbox import Sandbox
from cotrain.errors import UserError
from cotrain.sandbox.feedback import ending, limit_note, one_line
from cotrain.sandbox.probe import usable_bwrap
from cotrain.sandbox.process import Guest, Limit, start, supervise
from cotrain.sandbox.suite import prepare


@dataclass(frozen=True)
class Outcome:
    status: Literal["passed", "failed", "timeout", "memory", "output"]
    detail: str
    """One short line: the failing test, the exception or the limit. Empty if it passed."""


def run_tests(
    program: str,
    setup: str,
    tests: Sequence[str],
    settings: Sandbox,
    *,
    entry_point: str | None = None,
) -> Outcome:
    """Run the tests in order, up to the first that fails. Threads may call this at once.

    `setup` runs before the program and, separately, before the tests. With an `entry_point`, the
    tests take only that name from the program, in place of any that `setup` defines.
    """
    bwrap = usable_bwrap(settings)
    suite = prepare(setup, tests, entry_point)
    with ExitStack() as guests:
        # Our copies are closed early, so that each guest notices when the other ends.
        with ExitStack() as pipes:
            requests, replies = _pipe(pipes), _pipe(pipes)
            ends = (requests[0], replies[1])
            offer = {
                "ends": ends,
                "source": program,
                "setup": suite.setup,
                "entry_point": entry_point,
            }
            candidate = guests.enter_context(
                start("program", "serve", offer, settings, bwrap, ends)
            )
            ends = (replies[0], requests[1])
            case = {"ends": ends, "entry_point": entry_point, **vars(suite)}
            judge = guests.enter_context(start("judge", "judge", case, settings, bwrap, ends))
        if limit := supervise(candidate, judge, settings):
            return _exceeded(limit, settings)
    return _outcome(candidate, judge, settings)


def _outcome(program: Guest, judge: Guest, settings: Sandbox) -> Outcome:
    status, _, detail = judge.report.partition(" ")
    if status == "setup":
        raise UserError(f"sandbox: a problem's setup code fails: {one_line(detail)}")
    if status == "unrunnable":
        raise UserError(f"sandbox: a problem's test cannot be run: {one_line(detail)}")
    if program.out_of_time or judge.out_of_time:
        return _exceeded("timeout", settings)
    if status == "memory" or (status == "ended" and program.report.startswith("memory")):
        return _exceeded("memory", settings)
    if status == "ended":
        return Outcome("failed", f"{ending(program)} before the tests finished")
    if status == "failed":
        return Outcome("failed", one_line(detail))
    if status == "passed":
        return Outcome("passed", "")
    raise judge.failure("the tests' process gave no verdict")


def _exceeded(limit: Limit, settings: Sandbox) -> Outcome:
    return Outcome(limit, limit_note(limit, settings))


def _pipe(stack: ExitStack) -> tuple[int, int]:
    ends = os.pipe()
    for end in ends:
        stack.callback(os.close, end)
    return ends
