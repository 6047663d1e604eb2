"""What most methods share: sampling solutions, and labelling them."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from cotrain.config.training import Labels
from cotrain.core.grade import Grade
from cotrain.core.play import Episode
from cotrain.core.problem import Problem
from cotrain.core.roles import Voice
from cotrain.core.tags import EVALUATOR, GENERATOR, JUDGE, blocks, has_one, parse_verdict
from cotrain.core.turns import Turn
from cotrain.errors import UserError
from cotrain.methods.base import VOTER, Method, changed
from cotrain.tasks.text_task import TextTask

# The sources of labels for a method that has to know which solutions are right.
LABELLED: tuple[Labels, ...] = ("gold", "vote", "judge")


class SolvingMethod(Method):
    label_sources: ClassVar[tuple[Labels, ...]] = (*LABELLED, "none")
    needs: tuple[str, ...] = ("solutions",)
    task: TextTask

    def voices(self) -> dict[str, Voice]:
        """Add the judge that labels, unless the method has a role of that name."""
        voices = super().voices()
        if EVALUATOR in (usual := self.task.voices(self.roles, self.stepwise)):
            judge = replace(usual[EVALUATOR], like=EVALUATOR, learns=JUDGE in self.roles)
            voices.setdefault(JUDGE, judge)
        return changed(voices, JUDGE, policy=JUDGE)

    async def solve(
        self, episode: Episode, samples: int, offsets: bool = False, role: str = GENERATOR
    ) -> list[Turn]:
        """Return labelled solutions. If a vote needs more of them, the rest only vote."""
        count = self.samples_needed(samples)
        solutions = await self.task.attempts(episode, role, count, offsets=offsets)
        await self.label(episode, solutions)
        for spare in solutions[samples:]:
            spare.role = VOTER
        return solutions[:samples]

    async def label(self, episode: Episode, solutions: Sequence[Turn]) -> list[Grade]:
        """Note whether each is `correct`, as far as the arm's label source can tell."""
        grades = await self._grades(episode, solutions)
        for solution, grade in zip(solutions, grades, strict=True):
            required = asked_for(solution, "think", "answer")
            unread = "answer" not in required and grade.status == "no_answer"
            unparsed = solution.notes.get("parse_failure") if solution.grade else False
            solution.grade, solution.notes = (
                grade,
                {
                    "correct": grade.correct,
                    "parse_failure": unparsed
                    or unread
                    or not all(blocks(solution.text, tag) for tag in required),
                    "grader_failure": grade.status == "timeout",
                },
            )
            solution.labelled = None if self.labels in ("gold", "none") else solution.completion
            if self.labels == "none" and not self._has_gold(episode.problem):
                del solution.notes["correct"]
        return grades

    def _has_gold(self, problem: Problem) -> bool:
        return problem.has_gold or "environment" in self.task.needs

    async def _grades(self, episode: Episode, solutions: Sequence[Turn]) -> list[Grade]:
        problem = episode.problem
        if self.labels == "none" and not self._has_gold(problem):
            answers = (self.task.answer(problem, s.text, s.truncated) for s in solutions)
            return [Grade("ungraded" if answer else "no_answer", answer) for answer in answers]
        if self.labels in ("gold", "none"):  # without labels, the gold only serves the logs
            if not self._has_gold(problem):
                raise UserError(
                    f"problem {problem.id} has no gold answer to label by. A branch never has: "
                    "label its turns with the episode that it came from"
                )
            return await asyncio.gather(*(self.task.score(episode, problem, s) for s in solutions))
        if self.labels == "judge":
            return await asyncio.gather(*(self._judged(episode, s) for s in solutions))
        if len(solutions) < 2:
            raise UserError("train.labels: a vote needs two or more solutions to label together")
        winners = next(
            iter(self.task.answer_clusters(problem, [s.completion for s in solutions])), []
        )
        return [self._as(index in winners, problem, s) for index, s in enumerate(solutions)]

    async def _judged(self, episode: Episode, solution: Turn) -> Grade:
        shown = self.task.show(solution.text)
        (turn,) = await episode.ask(JUDGE, parent=solution, fields=shown, temperature=0)
        verdict = parse_verdict(turn.text)
        turn.notes = {"accepted": verdict is True, "parse_failure": verdict is None}
        return self._as(verdict is True, episode.problem, solution)

    def _as(self, right: bool, problem: Problem, solution: Turn) -> Grade:
        """Turn a label into a grade. A solution without an answer is never right."""
        answer = self.task.answer(problem, solution.text, solution.truncated)
        return Grade("no_answer" if answer is None else "right" if right else "wrong", answer)


def truth_of(critique: Turn) -> bool:
    """Return whether the solution that it judges is labelled right."""
    assert critique.parent is not None
    return bool(critique.parent.notes["correct"])


def asked_for(turn: Turn, *tags: str) -> list[str]:
    """Return those of the tags that the role's format has. No other may earn or cost a reward.

    A prompt may mention `<think>` to a model whose thinking is switched off, so there the opening
    alone decides.
    """
    prompt, stops = turn.request.prompt, turn.request.stops
    return [
        tag
        for tag in tags
        if f"<{tag}>" in prompt.opening
        or f"</{tag}>" in stops
        or (tag != "think" and f"<{tag}>" in prompt.system + prompt.text)
    ]


def clean_blocks(turn: Turn, *tags: str) -> int:
    """Count the blocks that the role was asked for, and wrote exactly once."""
    return sum(has_one(turn.text, tag) for tag in asked_for(turn, *tags))
