"""MARTI's debate, mixture and chain: TsinghuaC3I/MARTI, ICLR 2026. Each turn is a training row.

Departures:
- Advantages compare the turns of one problem, agent and round. The source groups adjacent rows.
- The chain's critic is paid for a true verdict, and the chain is scored on its refiner's answer.
- A tie in a vote is settled by lot, and not for the first agent.
- The prompts are our own.

R is 1 for a right answer or a true verdict, and Q the mean R of the rollout's earlier rounds. Later
turns earn R + alpha * (R - Q) under `margin`, and R + alpha * (QR - (1 - Q)(1 - R)) under
`quality`.
"""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Literal

from pydantic import Field, NonNegativeFloat

from cotrain.config.base import Section
from cotrain.core.credit import Advantages, Estimator, group_by, outcome_advantages
from cotrain.core.play import Episode
from cotrain.core.roles import Prompt, Voice
from cotrain.core.schedule import Step
from cotrain.core.seeds import rng
from cotrain.core.tags import EVALUATOR, GENERATOR, parse_verdict
from cotrain.core.turns import Turn
from cotrain.methods.base import VOTER
from cotrain.methods.solving import LABELLED, SolvingMethod, truth_of
from cotrain.tasks.text_task import TEAM

AGGREGATOR = "aggregator"
REFINER = "refiner"

# These follow the generator's own prompt, so that every agent keeps the task's wording and format.
_SOLUTION = "An earlier solution:\n{response}\n\n"
_CRITIQUE = "A critique of it:\n{critique}\n\n"
_AGAIN = "What came before may hold mistakes. Check it, and then give your own solution.\n\n"


class Rewards(Section):
    shaping: Literal["margin", "quality"] = "margin"
    """With Q the mean reward of a rollout's earlier turns, Δ is R - Q, or else R + Q - 1."""
    alpha: NonNegativeFloat = 0.5
    """A later turn earns R + alpha · Δ, so 0 turns shaping off."""
    outcome: NonNegativeFloat = 0
    """The weight of the last turn's R in every turn's reward. The source's option is 0.5."""
    estimator: Estimator = "grpo"
    """`grpo`, `rloo` or `reinforce++`."""


class Marti(SolvingMethod):
    """Agents speak in rounds. A turn's parent is a turn of the round before."""

    label_sources = LABELLED
    separate_policies = True
    options: Rewards

    def voices(self) -> dict[str, Voice]:
        voices = super().voices()
        solvers = (role for role in self.roles if role not in voices)
        return voices | dict.fromkeys(solvers, replace(voices[GENERATOR], like=GENERATOR))

    def unread_options(self, round_: int) -> set[str]:
        return set() if round_ else set(Rewards.model_fields)

    async def play(self, episode: Episode, step: Step) -> None:
        rollouts = [episode.branch() for _ in range(self.samples_needed(self.samples))]
        await asyncio.gather(*map(self.respond, rollouts))
        turns = [turn for rollout in rollouts for turn in rollout.turns]
        await self.label(episode, [turn for turn in turns if turn.role != EVALUATOR])
        for rollout in rollouts[: self.samples]:
            self._reward(rollout.turns)
        for spare in (turn for rollout in rollouts[self.samples :] for turn in rollout.turns):
            spare.role = VOTER

    def _reward(self, turns: Sequence[Turn]) -> None:
        for critique in (turn for turn in turns if turn.role == EVALUATOR):
            verdict = parse_verdict(critique.text)
            true = verdict is truth_of(critique)
            critique.notes = {"correct": true, "parse_failure": verdict is None}
        options, right = self.options, {turn: float(turn.notes["correct"]) for turn in turns}
        last = [turn for turn in turns if _round(turn) == _round(turns[-1])]
        for turn in turns:
            earlier = [right[other] for other in turns if _round(other) < _round(turn)]
            change = shaping(options.shaping, right[turn], fmean(earlier)) if earlier else 0
            final = next((other for other in last if other.role == turn.role), last[-1])
            turn.rewards = {
                "own answer": right[turn],
                "shaping": options.alpha * change,
                "outcome": options.outcome * right[final],
            }

    def credit(self, turns: Sequence[Turn], step: Step) -> Advantages:
        advantages: Advantages = {}
        for own in group_by((t for t in turns if t.role in self.roles), lambda turn: turn.role):
            advantages |= outcome_advantages(
                own, lambda turn: (turn.problem_id, _round(turn)), self.options.estimator
            )
        return advantages

    async def held_out_metrics(self, episode: Episode, response: Turn) -> Mapping[str, float]:
        """Set the final answer against the first round's vote."""
        if not episode.problem.has_gold:
            return {}
        firsts = [turn for turn in episode.turns if turn.parent is None]
        scored = (response, self._vote(episode, firsts), *firsts)
        grades = await asyncio.gather(
            *(self.task.score(episode, episode.problem, t) for t in scored)
        )
        after, before, *each = (grade.correct for grade in grades)
        metrics = {"first_round_accuracy": before}
        metrics |= {"right_to_wrong": not after} if before else {"wrong_to_right": after}
        return metrics | ({"after_a_right_minority": after} if 0 < fmean(each) < 0.5 else {})

    async def _first_round(self, episode: Episode, roles: Sequence[str]) -> list[Turn]:
        return [turn for (turn,) in await asyncio.gather(*map(episode.ask, roles))]

    async def _after(self, episode: Episode, role: str, parent: Turn, read: Sequence[Turn]) -> Turn:
        """Have a role solve the problem after reading these turns."""
        parts = [
            self._filled(_CRITIQUE, critique=turn.text)
            if turn.role == EVALUATOR
            else self._filled(_SOLUTION, response=self.task.show(turn.text)["response"])
            for turn in read
        ]
        shown = "".join([*parts, self._filled(_AGAIN)])
        return (await episode.ask(role, parent=parent, observation=shown))[0]

    def _filled(self, template: str, **fields: str) -> str:
        return Prompt(self.task.word(template)).fill(**fields).text

    def _vote(self, episode: Episode, turns: Sequence[Turn]) -> Turn:
        """Return a turn with the most common answer. All of a rollout's ties draw the same lot."""
        said = [turn.completion for turn in turns]
        clusters = self.task.answer_clusters(episode.problem.without_gold(), said) or [[0]]
        leaders = [cluster[0] for cluster in clusters if len(cluster) == len(clusters[0])]
        return turns[rng(episode.seed, episode.root, episode.name, "tie").choice(leaders)]


class Debate(Marti):
    """Agents solve, read each other's solutions, solve again, and vote (MARTI's debate)."""

    class Options(Rewards):
        agents: int = Field(2, ge=2, le=4)
        rounds: int = Field(2, ge=2)
        """Of the debate."""
        read_others: bool = True
        """Without this, an agent rereads only its own solution, as a control."""

    roles = TEAM
    needs = ("solutions", "answers")
    options: Options

    def active_roles(self) -> tuple[str, ...]:
        return TEAM[: self.options.agents]

    async def respond(self, episode: Episode) -> Turn:
        turns = await self._first_round(episode, self.active_roles())
        for _ in range(self.options.rounds - 1):
            read = {
                own: _shuffled(episode, own, turns) if self.options.read_others else [own]
                for own in turns
            }
            turns = await asyncio.gather(*(self._after(episode, t.role, t, read[t]) for t in turns))
        return self._vote(episode, turns)


class Mixture(Marti):
    """Proposers solve, and an aggregator reads them all and answers (MARTI's mixture)."""

    class Options(Rewards):
        proposers: int = Field(3, ge=2, le=4)

    roles = (*TEAM, AGGREGATOR)
    needs = ("solutions", "answers")
    options: Options

    def active_roles(self) -> tuple[str, ...]:
        return (*TEAM[: self.options.proposers], AGGREGATOR)

    async def respond(self, episode: Episode) -> Turn:
        proposals = await self._first_round(episode, TEAM[: self.options.proposers])
        read = _shuffled(episode, proposals[0], proposals)
        return await self._after(episode, AGGREGATOR, proposals[0], read)


class Chain(Marti):
    """A generator solves, a critic judges, and a refiner has the last word (MARTI's chain)."""

    roles = (GENERATOR, EVALUATOR, REFINER)
    Options = Rewards

    async def respond(self, episode: Episode) -> Turn:
        (draft,) = await episode.ask(GENERATOR)
        (critique,) = await episode.ask(EVALUATOR, parent=draft, fields=self.task.show(draft.text))
        return await self._after(episode, REFINER, critique, [draft, critique])


def shaping(kind: Literal["margin", "quality"], right: float, earlier: float) -> float:
    """Return Δ, from a turn's own reward R and the mean Q of the earlier turns' rewards."""
    return right - earlier if kind == "margin" else earlier * right - (1 - earlier) * (1 - right)


def _round(turn: Turn) -> int:
    return 1 + _round(turn.parent) if turn.parent else 0


def _shuffled(episode: Episode, after: Turn, turns: Sequence[Turn]) -> list[Turn]:
    """Shuffle what a role reads, so that no agent's solution is known by its place."""
    return rng(episode.seed, after.id, "order").sample(turns, len(turns))
