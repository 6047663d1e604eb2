"""Questions with one final answer, which may be the letter of a choice."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cotrain import grading
from cotrain.core import votes
from cotrain.core.problem import Problem
from cotrain.core.turns import Completion
from cotrain.grading.choices import grade_choice
from cotrain.tasks.formats import (
    EVALUATOR,
    GENERATOR,
    OPENING,
    format_critique,
    format_solution,
    quote,
)
from cotrain.tasks.steps import Review, Span, find_steps, format_step, numbered, read_review

_SOLVE = (
    "Solve the problem. Put your reasoning inside <think> </think>, then the final "
    "answer alone inside <answer> </answer>.\n\nProblem: {question}\n\n"
)
_JUDGE = (
    "Check this solution for errors. Put your analysis inside <evaluate> </evaluate>, "
    "then one word, correct or wrong, inside <verify> </verify>.\n\n"
    "Problem: {question}\n\nSolution: {response}\n\n"
)
_JUDGE_STEPS = (
    "Check each step of a solution, and then the solution as a whole. For a solution of two "
    "steps that finds 3 * 4 = 12 and then 12 + 5 = 18, you would write:\n"
    "<evaluate><step>3 * 4 is 12. \\boxed{correct}</step>"
    "<step>12 + 5 is 17, not 18. \\boxed{wrong}</step></evaluate> <verify>wrong</verify>\n\n"
    "Problem: {question}\n\nSolution:\n{steps}\n\nSteps to check: {step_count}\n\n"
)

Attempt = tuple[Problem, str, bool]  # a response to it, and whether that was truncated


class MathTask:
    has_exact_steps = False
    has_answers = True
    has_one_right_answer = True
    openings: Mapping[str, str] = OPENING

    def check_ready(self) -> None:
        pass

    def word(self, template: str) -> str:
        return template

    def team_prompts(self) -> tuple[str, str]:
        return self.prompts()[GENERATOR], self.prompts()[GENERATOR]

    def prompts(self, stepwise: bool = False) -> dict[str, str]:
        return {GENERATOR: _SOLVE, EVALUATOR: _JUDGE_STEPS if stepwise else _JUDGE}

    def show(self, response: str) -> dict[str, str]:
        steps = self.steps(response)
        return {
            "response": quote(response),
            "steps": numbered(response, steps),
            "step_count": str(len(steps)),
        }

    def answer(self, problem: Problem, response: str, truncated: bool = False) -> str | None:
        # The last number of a response that was cut off is not its answer.
        if problem.choices:
            return grade_choice(response, None, problem.choices, prose=not truncated).answer
        return grading.final_answer(response, prose=not truncated)

    def grade(self, problem: Problem, response: str, truncated: bool = False) -> grading.Grade:
        if problem.answer is None:
            answer = self.answer(problem, response, truncated)
            return grading.Grade("no_answer" if answer is None else "ungraded", answer)
        if problem.choices:
            return grade_choice(response, problem.answer, problem.choices, prose=not truncated)
        return grading.grade(
            response, problem.answer, prose=not truncated, question=problem.question
        )

    def grade_all(self, attempts: Sequence[Attempt]) -> list[grading.Grade]:
        return [self.grade(*attempt) for attempt in attempts]

    def scores(self, problem: Problem, answer: str | None) -> dict[str, float]:
        return {}

    def means(self, problem: Problem, response: Completion, answer: str | None) -> bool:
        rival = replace(problem, answer=answer)
        return self.grade(rival, response.text, response.truncated).correct

    def parties(self, problem: Problem, responses: Sequence[Completion]) -> list[list[int]]:
        answers = [self.answer(problem, r.text, r.truncated) for r in responses]

        def same(one: int, other: int) -> bool:
            spelt_alike = answers[one] == answers[other]
            return spelt_alike or self.means(problem, responses[one], answers[other])

        return votes.parties((i for i, answer in enumerate(answers) if answer is not None), same)

    def combine(self, problem: Problem, responses: Sequence[Completion]) -> Completion:
        """The first with the answer that most of them give. A tie leaves the team without one.

        So does a single voice, or else an agent learns to give no answer and let another decide.
        """
        found = [party for party in self.parties(problem, responses) if len(party) > 1]
        leaders = [party for party in found if len(party) == len(found[0])]
        return responses[leaders[0][0]] if len(leaders) == 1 else Completion("", "stop")

    def feedback(self, response: str, grade: grading.Grade) -> str:
        result = f"The team was {'right' if grade.correct else 'wrong'}. {grade.detail}".strip()
        return f"Your last attempt:\n{response}\n\n{result}\nAnswer again.\n\n"

    def demonstration(self, problem: Problem) -> str | None:
        if problem.solution is None or problem.answer is None:
            return None
        return format_solution(problem.solution, problem.answer)

    def critique(
        self, problem: Problem, response: str, truncated: bool = False, stepwise: bool = False
    ) -> str | None:
        """Work the problem, then compare answers, so that the verdict follows from the text.

        No rule knows where a wrong solution went wrong, so stepwise it blames the last step.
        """
        grade = self.grade(problem, response, truncated)
        if (text := self._reasons(problem, grade)) is None:
            return None
        if stepwise:
            earlier = len(self.steps(response)) - 1
            text = earlier * format_step("", True) + format_step(text, grade.correct)
        return format_critique(text, grade.correct)

    def steps(self, response: str) -> list[Span]:
        return find_steps(response)

    def review(self, critique: str) -> Review:
        return read_review(critique)

    def exact_steps(self, problem: Problem, response: str) -> list[bool]:
        raise NotImplementedError

    def _reasons(self, problem: Problem, grade: grading.Grade) -> str | None:
        if problem.solution is None or problem.answer is None:
            return None
        return f"{problem.solution}\nExpected {problem.answer}, got {grade.answer or 'no answer'}."
