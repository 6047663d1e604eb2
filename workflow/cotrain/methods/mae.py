"""Multi-Agent Evolve: Chen et al. 2025, arXiv 2510.23595. Its solver is the role `generator`.

Departures:

- The judge is two roles, for its two prompts: `screener` rates questions, and `judge` solutions.
- A solution without a score or a vote earns 0, but does not make its question count as hard.
- The pool holds only proposed questions, each once. The training set fills what it lacks.
- With `judge: verifier`, Tango's verifier judges, and learns to agree with the solutions' vote.
"""

import asyncio
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, ClassVar, Literal

from pydantic import Field, PositiveInt

from cotrain.config.base import Section
from cotrain.core.credit import (
    Advantages,
    Estimator,
    by_problem,
    class_balanced,
    group_by,
    of_role,
    outcome_advantages,
)
from cotrain.core.play import Episode
from cotrain.core.problem import Problem
from cotrain.core.roles import Voice
from cotrain.core.schedule import Step
from cotrain.core.seeds import rng
from cotrain.core.tags import EVALUATOR, GENERATOR, JUDGE, last_block, parse_verdict, quote
from cotrain.core.turns import Turn
from cotrain.methods.base import changed
from cotrain.methods.solving import SolvingMethod
from cotrain.tasks.answers.proposals import (
    PROPOSER,
    PROPOSING,
    SCORING,
    SCREENER,
    SCREENING,
    format_reward,
    read_score,
    without_scores,
)
from cotrain.tasks.text_task import TextTask

TRIAL = "trial"  # the name, in the logs, of solutions that only measure a question's difficulty
_PROPOSAL = "proposal "  # begins the id of an episode that proposes


class Mae(SolvingMethod):
    """A proposer, a solver and a judge evolve together, without gold (Multi-Agent Evolve)."""

    class Options(Section):
        judge: Literal["scores", "verifier"] = "scores"
        """`verifier` has Tango's `evaluator` judge the solutions, with a policy of its own."""
        trials: PositiveInt = 5
        """Solutions that measure how hard a proposed question is."""
        min_quality: float = Field(0.7, ge=0, le=1)
        """Below this, a question earns nothing for difficulty, and stays out of the pool."""
        example_share: float = Field(0.5, ge=0, le=1)
        """Of proposals, how many are shown a training question."""
        pool_share: float = Field(1, ge=0, le=1)
        """Of the solver's questions, how many come from the pool, once it has enough."""
        pool_size: PositiveInt = 100_000
        """The latest questions to keep."""
        estimator: Estimator = "reinforce++"
        """`grpo`, `rloo` or `reinforce++`, for the solver."""

    roles = (GENERATOR, PROPOSER, SCREENER, JUDGE, EVALUATOR)
    own_voices: ClassVar = {PROPOSER: PROPOSING, SCREENER: SCREENING, JUDGE: SCORING}
    label_sources: ClassVar = ("judge", "vote")
    needs = ("solutions", "answers")
    stepwise = True
    options: Options

    def __init__(self, task: TextTask, samples: int, options: Options) -> None:
        super().__init__(task, samples, options)
        self._pool: list[str] = []
        self._judge = JUDGE if options.judge == "scores" else EVALUATOR
        self.credit_version = 2 if self._judge == EVALUATOR else 1

    def voices(self) -> dict[str, Voice]:
        return changed(changed(super().voices(), JUDGE, policy=None), EVALUATOR, policy=EVALUATOR)

    def active_roles(self) -> tuple[str, ...]:
        return (GENERATOR, PROPOSER, SCREENER, *[self._judge] * (self.labels == "judge"))

    def select_problems(self, problems: Sequence[Problem], step: Step) -> Sequence[Problem]:
        chance, options = rng(step.seed, "pool"), self.options
        count = min(round(options.pool_share * len(problems)), len(self._pool))
        places = chance.sample(range(len(self._pool)), count)
        pooled = [Problem(f"pool {place}", self._pool[place]) for place in places]
        examples = (p.question * (chance.random() < options.example_share) for p in problems)
        proposing = [Problem(f"{_PROPOSAL}{place}", text) for place, text in enumerate(examples)]
        return [*proposing, *pooled, *problems[count:]]

    async def play(self, episode: Episode, step: Step) -> None:
        if episode.problem.id.startswith(_PROPOSAL):
            await self._propose(episode)
            return
        for solution, score in await self._scored(episode, self.samples):
            form = format_reward(solution.text, "answer")
            solution.rewards = {"outcome": (score or 0) / 2, "format": form / 2}

    async def _propose(self, episode: Episode) -> None:
        (proposal,) = await episode.ask(PROPOSER)
        quality = difficulty = 0.0
        if question := _question(proposal):
            episode.problem = Problem(episode.problem.id, question)
            quality = read_score((await self._rate(episode, SCREENER, proposal, {})).text) or 0
        admitted = bool(question) and quality >= self.options.min_quality
        if admitted:
            trials = await self._scored(episode, self.options.trials)
            scores = [score for _, score in trials if score is not None]
            difficulty = 1 - fmean(scores) if scores else 0
            for solution, _ in trials:
                solution.role = TRIAL
        form = format_reward(proposal.text, "question")
        parts = {"quality": quality, "difficulty": difficulty, "format": form}
        proposal.rewards = {name: part / 3 for name, part in parts.items()}
        proposal.notes = parts | {"admitted": admitted, "parse_failure": not question}

    async def _scored(self, episode: Episode, count: int) -> list[tuple[Turn, float | None]]:
        if self.labels == "vote":
            voted = await self.solve(episode, count)
            answers = (self.task.answer(episode.problem, s.text, s.truncated) for s in voted)
            return [
                (solution, None if answer is None else float(solution.notes["correct"]))
                for solution, answer in zip(voted, answers, strict=True)
            ]
        solutions = await episode.ask(GENERATOR, count)
        shown = (self.task.show(without_scores(solution.text)) for solution in solutions)
        ratings = await asyncio.gather(
            *(
                self._rate(episode, self._judge, *pair)
                for pair in zip(solutions, shown, strict=True)
            )
        )
        if self._judge == EVALUATOR and count > 1:
            self._reward_agreement(episode.problem, solutions, ratings)
        scores = [read_score(rating.text) for rating in ratings]
        for solution, score in zip(solutions, scores, strict=True):
            solution.notes, solution.labelled = {"correct": (score or 0) > 0.5}, solution.completion
        return list(zip(solutions, scores, strict=True))

    def _reward_agreement(
        self, problem: Problem, solutions: Sequence[Turn], critiques: Sequence[Turn]
    ) -> None:
        """Reward each verdict that agrees with the vote among the solutions."""
        parties = self.task.answer_clusters(problem, [s.completion for s in solutions])
        for place, critique in enumerate(critiques):
            wins = place in next(iter(parties), [])
            agrees = parse_verdict(critique.text) is wins
            critique.rewards["outcome"] = float(agrees)
            critique.notes |= {"wins_vote": wins, "agrees_with_vote": agrees}

    async def _rate(
        self, episode: Episode, role: str, subject: Turn, fields: Mapping[str, str]
    ) -> Turn:
        (turn,) = await episode.ask(role, parent=subject, fields=fields)
        score = read_score(turn.text)
        form = max(format_reward(turn.text, tag) for tag in ("score", "verify"))
        turn.rewards = {"format": 0 if score is None else form}
        turn.notes = {"parse_failure": score is None}
        return turn

    def credit(self, turns: Sequence[Turn], step: Step) -> Advantages:
        proposed = of_role(turns, PROPOSER)
        admitted = [_question(turn) for turn in proposed if turn.notes["admitted"]]
        self._pool = list(dict.fromkeys(self._pool + admitted))[-self.options.pool_size :]
        for turn in proposed:
            turn.notes["pool_size"] = len(self._pool)
        advantages: Advantages = {}
        for own in group_by((t for t in turns if t.role in self.roles), lambda turn: turn.role):
            if own[0].role == EVALUATOR:
                voted = [critique for critique in own if "wins_vote" in critique.notes]
                advantages |= class_balanced(voted, _wins_vote, _wins_vote, {True: 1, False: 1})
            else:
                estimator = self.options.estimator if own[0].role == GENERATOR else "reinforce++"
                advantages |= outcome_advantages(own, by_problem, estimator)
        return advantages

    def state(self) -> dict[str, Any]:
        return {"pool": self._pool}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._pool = state["pool"]


def _wins_vote(critique: Turn) -> bool:
    return bool(critique.notes["wins_vote"])


def _question(proposal: Turn) -> str:
    return quote(without_scores(last_block(proposal.text, "question") or ""))
