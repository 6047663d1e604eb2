"""Theorems to prove. Lean decides, and needs no gold answer for that."""

import re
from collections.abc import Sequence
from dataclasses import replace
from textwrap import dedent

from cotrain.config.lean import Lean
from cotrain.config.sandbox import Sandbox
from cotrain.core.grade import Grade
from cotrain.core.problem import PROVED, Problem
from cotrain.core.tags import GENERATOR, OPENING
from cotrain.data.cells import exact_text
from cotrain.data.columns import find_layout, read_rows
from cotrain.data.table import ID, Row, Table
from cotrain.data.theorems import STATEMENT_COLUMNS, after_by, split_theorem
from cotrain.errors import UserError
from cotrain.lean.checker import Checker, checker_for
from cotrain.lean.installation import find_lean
from cotrain.sandbox import check
from cotrain.tasks.base import FileLayout, ReadOptions
from cotrain.tasks.text_task import Attempt, TextTask

_PROVE = (
    "Prove this theorem in Lean 4. Put only the tactics inside <answer> </answer>.\n\n"
    "theorem goal {question} := by\n\n"
)
_ANSWER = re.compile(r"<answer>((?:(?!<answer>).)*)</answer>", re.DOTALL)
_FENCE = re.compile(r"```\w*[ \t]*\n(.*?)```", re.DOTALL)
_REPEATED = re.compile(
    r"\A\s*(?::=\s*)?by\b|^\s*(?:theorem|lemma|example)\b.*?:=\s*by\b", re.DOTALL | re.MULTILINE
)


class ProofTask(TextTask):
    needs = ("sandbox", "lean")
    offers: tuple[str, ...] = ("grades", "solutions", "worked solutions", "theorems")
    layout: FileLayout = "proofs"
    usual_roles: tuple[str, ...] = (GENERATOR,)
    prompt = _PROVE

    def __init__(self, settings: Lean, unsafe: bool = False) -> None:
        self.settings, self._unsafe = settings, unsafe
        self.openings = {**OPENING, GENERATOR: "<answer>"}

    @property
    def checker(self) -> Checker:
        return checker_for(self.settings, self._unsafe)

    def check_ready(self) -> None:
        find_lean(self.settings.version, self.settings.project)
        check(Sandbox(unsafe=self._unsafe))

    @staticmethod
    def problems(table: Table, options: ReadOptions) -> list[Problem]:
        layout = find_layout(
            *(table, options.columns, ()),
            question_names=STATEMENT_COLUMNS,
            solution_names=("formal_proof", "proof"),
            id_names=(*ID, "name"),
        )

        def read_row(row: Row) -> Problem:
            statement, proof = split_theorem(
                exact_text(row[layout.question[0]], layout.question[0])
            )
            written = (
                _tactics(exact_text(row[layout.solution], layout.solution))
                if layout.solution
                else None
            )
            return layout.problem(row, statement, answer=PROVED, solution=written or proof)

        return read_rows(table, options.columns, layout, read_row)

    def well_formed(self, problems: Sequence[Problem]) -> list[Problem]:
        """Return the statements that Lean accepts, each with its proof only if that holds."""
        replies = self.checker.goals([(problem.question, "skip") for problem in problems])
        faults = [(p.id, r.text) for p, r in zip(problems, replies, strict=True) if not r.accepted]
        if faults and (len(faults) == len(problems) or not self.settings.skip_ill_formed):
            raise UserError(
                f"data: Lean rejects {len(faults)} of {len(problems)} statements; put what they "
                f"need into lean.header, or set lean.skip_ill_formed. "
                f"In {faults[0][0]}: {faults[0][1]}"
            )
        kept = [problem for problem, reply in zip(problems, replies, strict=True) if reply.accepted]
        given = [(problem.question, problem.solution) for problem in kept if problem.solution]
        sound = {own for own, r in zip(given, self.checker.check(given), strict=True) if r.accepted}
        return [p if (p.question, p.solution) in sound else replace(p, solution=None) for p in kept]

    def answer(self, problem: Problem, response: str, truncated: bool = False) -> str | None:
        """Return the tactics of the last answer block, or else of the last fenced code."""
        block = [None, *_ANSWER.findall(response)][-1]
        return _tactics([block or "", *_FENCE.findall(block or response)][-1])

    def grade(self, problem: Problem, response: str, truncated: bool = False) -> Grade:
        return self.grade_all([(problem, response, truncated)])[0]

    def grade_all(self, attempts: Sequence[Attempt]) -> list[Grade]:
        proofs = [
            (problem.question, self.answer(problem, text) or "") for problem, text, _ in attempts
        ]
        written = [proof for proof in proofs if proof[1]]
        grades = {
            proof: Grade(
                "right" if r.accepted else "timeout" if r.failure else "wrong", proof[1], r.text
            )
            for proof, r in zip(written, self.checker.check(written), strict=True)
        }
        return [grades.get(proof, Grade("no_answer", None)) for proof in proofs]

    def demonstration(self, problem: Problem) -> str | None:
        return problem.solution and f"<answer>{problem.solution}</answer>"

    def _reasons(self, problem: Problem, grade: Grade) -> str | None:
        return "Lean accepts it." if grade.correct else grade.detail or "There is no proof."


def _tactics(text: str) -> str | None:
    """Drop a repeated statement, since only ours counts, and the indentation of the whole."""
    if repeated := _REPEATED.search(text):
        return after_by(text[repeated.end() :], text[: repeated.end()]) or None
    return dedent(text).strip() or None
