"""Programs that have to pass unit tests, which run in a sandbox."""

import os
import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

from cotrain import sandbox
from cotrain.config.sandbox import Sandbox
from cotrain.core.grade import Grade
from cotrain.core.problem import Problem
from cotrain.core.tags import block_spans, format_solution
from cotrain.core.turns import Completion
from cotrain.data.table import Table
from cotrain.errors import UserError
from cotrain.sandbox.suite import prepare
from cotrain.tasks.answers.steps import Span, find_steps
from cotrain.tasks.base import ReadOptions
from cotrain.tasks.code.programs import to_programs
from cotrain.tasks.text_task import Attempt, TextTask

_FORMAT = (
    "Put your reasoning inside <think> </think>, then the code alone inside <answer> </answer>."
    "\n\nTask: {question}\n\n"
)
_WRITE = f"Write a complete Python program for the task. {_FORMAT}"
_LEAD = (
    "Write the Python function that the task asks for. You may call `aux`, which a teammate is "
    f"writing, and which takes the same arguments and does the main work. {_FORMAT}"
)
_HELP = (
    "A teammate is writing the Python function that the task asks for. Write only its helper, "
    f"`aux`, which takes the same arguments and does the main work. {_FORMAT}"
)
_FENCE = re.compile(r"^[ \t]*```[\w+]*[ \t]*\n(.*?)^[ \t]*```", re.DOTALL | re.MULTILINE)
_DEFINITION = re.compile(r"^(?:(?:async +)?def|class) +(\w+)", re.MULTILINE)
_ASSIGNMENT = re.compile(r"^(\w+) *(?::[^=\n]+)?=(?!=)", re.MULTILINE)
_LINE = re.compile(r"^.*\S", re.MULTILINE)


class CodeTask(TextTask):
    needs = ("sandbox",)
    offers = ("grades", "solutions", "worked solutions")
    layout = "code"
    prompt = _WRITE

    def __init__(self, settings: Sandbox) -> None:
        self._settings = settings

    def check_ready(self) -> None:
        sandbox.check(self._settings)

    @staticmethod
    def problems(table: Table, options: ReadOptions) -> list[Problem]:
        return to_programs(table, options.columns)

    def team_prompts(self) -> tuple[str, str]:
        return _LEAD, _HELP

    def answer(self, problem: Problem, response: str, truncated: bool = False) -> str | None:
        """Return the program. Of several code blocks, that is the last with what the tests need."""
        blocks = [response[start:end] for start, end in _code_spans(response)]
        wanted = _wanted(problem) if len(blocks) > 1 else ()
        return max(reversed(blocks), key=lambda code: _merit(code, wanted)).strip("\n") or None

    def grade(self, problem: Problem, response: str, truncated: bool = False) -> Grade:
        program = self.answer(problem, response)
        if program is None:
            return Grade("no_answer", None)
        if not problem.tests:
            return Grade("ungraded", program)
        try:
            outcome = sandbox.run_tests(
                program,
                problem.test_setup or "",
                problem.tests,
                self._settings,
                entry_point=problem.entry_point,
            )
        except UserError as error:
            raise UserError(f"problem {problem.id}: {error}") from error
        return Grade("right" if outcome.status == "passed" else "wrong", program, outcome.detail)

    def grade_all(self, attempts: Sequence[Attempt]) -> list[Grade]:
        distinct = list(dict.fromkeys(attempts))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            grades = dict(zip(distinct, pool.map(lambda a: self.grade(*a), distinct), strict=True))
        return [grades[attempt] for attempt in attempts]

    def combine(self, problem: Problem, responses: Sequence[Completion]) -> Completion:
        """Join the agents' code into one program, in which the first agent has the last word."""
        parts = (self.answer(problem, response.text) for response in reversed(responses))
        return Completion(_as_solution("\n\n".join(filter(None, parts))), "stop")

    def demonstration(self, problem: Problem) -> str | None:
        return problem.solution and _as_solution(problem.solution)

    def steps(self, response: str) -> list[Span]:
        """Find the steps of the reasoning, or without any, the lines of the code."""
        in_program = [
            Span(start + line.start(), start + line.end(), line[0])
            for start, end in _code_spans(response)
            for line in _LINE.finditer(response[start:end])
        ]
        return find_steps(response) or in_program

    def _reasons(self, problem: Problem, grade: Grade) -> str | None:
        return "It passes the tests." if grade.correct else grade.detail or "There is no program."


def _code_spans(response: str) -> list[tuple[int, int]]:
    """Find the last answer block, or the fenced code in it, or in a response without one."""
    start, end = [(0, 0), *block_spans(response, "answer")][-1]
    fenced = _FENCE.finditer(response[start:end] if end else response)
    return [(start + fence.start(1), start + fence.end(1)) for fence in fenced] or [(start, end)]


def _wanted(problem: Problem) -> Collection[str]:
    """Return the names that the problem's tests take from the program."""
    if not problem.tests:
        return ()
    return prepare(problem.test_setup or "", problem.tests, problem.entry_point).wanted


def _merit(code: str, wanted: Collection[str]) -> tuple[int, bool]:
    """Rank a block by the wanted names that it defines, then by whether it defines any function."""
    defined = _DEFINITION.findall(code)
    return len({*defined, *_ASSIGNMENT.findall(code)}.intersection(wanted)), bool(defined)


def _as_solution(program: str) -> str:
    return format_solution("", f"\n{program.strip()}\n")
