"""The single-model baseline, and the generator's turn that the other methods build on."""

from collections.abc import Sequence

from cotrain.config.base import Section
from cotrain.core.credit import Advantages, Estimator, outcome_advantages
from cotrain.core.play import Episode
from cotrain.core.schedule import Step
from cotrain.core.turns import Turn
from cotrain.methods.base import RoundMethod
from cotrain.tasks import Task
from cotrain.tasks.formats import GENERATOR, blocks, has_one


class OutcomeRewards(Section):
    right: float = 100
    """For a right answer."""
    block: float = 5
    """Otherwise, for each of `<think>` and `<answer>` that appears exactly once."""

    def score(self, solution: Turn) -> dict[str, float]:
        if solution.notes["correct"]:
            return {"outcome": self.right, "format": 0}
        return {"outcome": 0, "format": self.block * clean_blocks(solution, "think", "answer")}


class Grpo(RoundMethod):
    """One generator, rewarded for right answers (GRPO).

    Shao et al. 2024, arXiv 2402.03300, with the baseline reward of Co-Evolving Minds
    (github.com/user074/llm_marl). Departure: no partial credit for an answer that merely
    contains the gold one, or that is one of several.
    """

    class Options(Section):
        rewards: OutcomeRewards = OutcomeRewards()
        estimator: Estimator = "grpo"
        """`grpo`, `rloo` or `reinforce++`."""

    roles = (GENERATOR,)
    task: Task
    options: Options

    async def play(self, episode: Episode, step: Step) -> None:
        for solution in await solve(episode, self.task, self.samples):
            solution.rewards = self.options.rewards.score(solution)

    def credit(self, turns: Sequence[Turn], step: Step) -> Advantages:
        return outcome_advantages(turns, lambda turn: turn.problem_id, self.options.estimator)


async def solve(episode: Episode, task: Task, samples: int, offsets: bool = False) -> list[Turn]:
    """Sample solutions, and note how each was graded."""
    solutions = await episode.ask(GENERATOR, samples, offsets=offsets)
    for solution in solutions:
        grade = task.grade(episode.problem, solution.text, solution.truncated)
        solution.notes = {
            "correct": grade.correct,
            "parse_failure": not all(blocks(solution.text, tag) for tag in ("think", "answer")),
            "grader_failure": grade.status in ("timeout", "error"),
        }
    return solutions


def truth_of(critique: Turn) -> bool:
    """Whether the solution that it judges is right."""
    assert critique.parent is not None
    return bool(critique.parent.notes["correct"])


def clean_blocks(turn: Turn, *tags: str) -> int:
    return sum(has_one(turn.text, tag) for tag in tags)
