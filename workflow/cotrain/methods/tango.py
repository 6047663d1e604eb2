"""RL Tango: Zha et al. 2025, arXiv 2505.15034. Its verifier is the role `evaluator`.

Departures:

- The tags are those of the other methods, and a solution without `<step>` blocks has its lines as
  steps, so every arm can start from one generator.
- Steps are located with the generator's own tokenizer, in the token ids that it sampled.
- The class counts are part of the checkpoint.
- `class_weights: equal` stands for the authors' `inverse` weights, and counts only the batch.
- The verifier may also learn from earlier generators' solutions.
- Alpha decays over `alpha.steps` and not over the run, so that adding a round changes no earlier
  one.
- The entropy bonus is its sampled gradient.

A critique's format score is 0 unless it is exactly its two blocks. Otherwise it is 1, less 0.8 for
no steps or a wrong number of verdicts, and less 0.4 for text between steps. The number is not held
against it if the solution has no answer or no steps.
"""

import asyncio
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, cast

from cotrain.core.credit import Advantages, by_problem, group_by, of_role, outcome_advantages
from cotrain.core.play import Episode
from cotrain.core.problem import Problem
from cotrain.core.replay import Memory, Replay
from cotrain.core.schedule import Step
from cotrain.core.seeds import rng
from cotrain.core.step_credit import blend, step_advantages, step_rewards
from cotrain.core.tags import EVALUATOR, GENERATOR, blocks, parse_verdict
from cotrain.core.turns import Turn
from cotrain.errors import UserError
from cotrain.methods.solving import LABELLED, SolvingMethod, asked_for, truth_of
from cotrain.methods.tango_options import TangoOptions
from cotrain.tasks.answers.steps import Review, is_two_blocks
from cotrain.tasks.lab.arithmetic import ArithmeticTask
from cotrain.tasks.text_task import TextTask

EPSILON = 1e-6


class Tango(SolvingMethod):
    """A verifier learns from outcomes alone, and rewards the generator's steps (RL Tango)."""

    label_sources = LABELLED
    roles = (GENERATOR, EVALUATOR)
    stepwise = True
    separate_policies = True
    Options = TangoOptions
    options: TangoOptions

    def __init__(self, task: TextTask, samples: int, options: TangoOptions) -> None:
        super().__init__(task, samples, options)
        self.needs = ("solutions", *["exact steps"] * (options.step_rewards == "exact"))
        self.credit_version = 2 if options.outcome_reward == "verifier" else 1
        self._counts: dict[bool, float] = {}  # running means of right and of wrong solutions
        self._replay = Replay(options.replay.capacity if options.replay.share else 0)
        self._recalled: dict[str, Memory] = {}

    def unread_options(self, round_: int) -> set[str]:
        return {"warmup_steps", "generator_steps", "verifier_steps"}  # which the schedule holds

    def check_run(self, rounds: int, steps: int, further_rewards: bool) -> None:
        if self.labels != "gold" and self.options.step_rewards == "exact":
            raise UserError("step_rewards: exact ones are the truth, so they need gold labels")

    def active_roles(self) -> tuple[str, ...]:
        sources = (self.options.step_rewards, self.options.outcome_reward)
        return self.roles if "verifier" in sources else (GENERATOR,)

    def schedule(self) -> dict[str, Any]:
        options = self.options
        return {
            "warmup": [{"learn": [EVALUATOR], "steps": options.warmup_steps}],
            "cycle": [
                {"learn": [GENERATOR], "steps": options.generator_steps},
                {"learn": [EVALUATOR], "steps": options.verifier_steps},
            ],
            "count": GENERATOR,
        }

    def select_problems(self, problems: Sequence[Problem], step: Step) -> Sequence[Problem]:
        # Until the generator has changed, fresh solutions are as good as old ones, and more varied.
        replays = EVALUATOR in step.learning and step.taken[GENERATOR] > 0
        share = self.options.replay.share if replays else 0
        self._recalled = self._replay.draw(
            GENERATOR,
            math.ceil(round(share * len(problems), 9)),
            rng(step.seed, "replay"),
            besides={problem.id for problem in problems},
        )
        fresh = problems if GENERATOR in step.learning else problems[len(self._recalled) :]
        return [*fresh, *(memory.problem for memory in self._recalled.values())]

    async def play(self, episode: Episode, step: Step) -> None:
        group = self.options.verifications or self.samples
        if memory := self._recalled.get(episode.problem.id):
            await self._verify(episode, episode.add(memory.turn), group)
            return
        samples = self.samples if GENERATOR in step.learning else 1
        first, *others = await self.solve(episode, samples, offsets=True)
        await asyncio.gather(
            self._reward(episode, first, group if EVALUATOR in step.learning else 1),
            *(self._reward(episode, solution, 1) for solution in others),
        )
        for solution in (first, *others):
            version = step.versions.get(solution.request.policy, 0)
            self._replay.add(episode.problem, solution, step.number, version)

    async def _reward(self, episode: Episode, solution: Turn, verifications: int) -> None:
        options, text = self.options, solution.text
        critique = ""
        if EVALUATOR in episode.roles:
            critique = (await self._verify(episode, solution, verifications))[0].text
        if options.step_rewards == "exact":
            verdicts = cast(ArithmeticTask, self.task).exact_steps(episode.problem, text)
        else:
            verdicts = self.task.review(critique).verdicts
        ends = [span.end for span in self.task.steps(text)]
        solution.step_rewards = step_rewards(solution, ends, verdicts)
        solution.notes["step_reward"] = sum(reward for _, reward in solution.step_rewards)
        good = solution.notes["correct"]
        if options.outcome_reward == "verifier":  # whose approval alone would pay for silence
            answer = self.task.answer(episode.problem, text, solution.truncated)
            good = answer is not None and parse_verdict(critique) is True
        solution.rewards = {"outcome": float(bool(good))}

    async def _verify(self, episode: Episode, solution: Turn, n: int) -> list[Turn]:
        shown = self.task.show(solution.text)
        critiques = await episode.ask(EVALUATOR, n, parent=solution, fields=shown)
        steps = len(self.task.steps(solution.text))
        is_answered = all(blocks(solution.text, tag) for tag in asked_for(solution, "answer"))
        expected = steps if steps and is_answered else None
        for critique in critiques:
            verdict, review = parse_verdict(critique.text), self.task.review(critique.text)
            true = verdict is truth_of(critique)
            form = format_score(critique.text, review, expected) if verdict is not None else 0
            critique.rewards = {"outcome": float(true), "format": self.options.format_weight * form}
            critique.notes = {
                "correct": true,
                "parse_failure": verdict is None,
                "accepted": verdict is True,
                "step_count_agreement": len(review.verdicts) == steps,
                "replayed": solution.replayed_version is not None,
            }
        return critiques

    def credit(self, turns: Sequence[Turn], step: Step) -> Advantages:
        critiques = of_role(turns, EVALUATOR)
        if len(classes := group_by(critiques, truth_of)) == 2:
            balanced = fmean(fmean(turn.notes["correct"] for turn in c) for c in classes)
            critiques[0].notes["balanced_accuracy"] = balanced
        advantages: Advantages = {}
        if GENERATOR in step.learning:
            fresh = [t for t in turns if t.role == GENERATOR and t.replayed_version is None]
            advantages |= self._credit_solutions(
                fresh, self.options.alpha.at(step.taken[GENERATOR])
            )
        if EVALUATOR in step.learning:
            groups = [group for group in group_by(critiques, _solution) if len(group) > 1]
            advantages |= self._credit_critiques(groups)
        return advantages

    def _credit_solutions(self, solutions: Sequence[Turn], alpha: float) -> Advantages:
        for solution in solutions:
            solution.notes["alpha"] = alpha
        outcomes, steps = (
            estimate(solutions, by_problem, self.options.estimator, EPSILON)
            for estimate in (outcome_advantages, step_advantages)
        )
        return blend(outcomes, steps, alpha)

    def _credit_critiques(self, groups: Sequence[Sequence[Turn]]) -> Advantages:
        critiques = [critique for group in groups for critique in group]
        advantages = outcome_advantages(critiques, _solution, self.options.estimator, EPSILON)
        if not self.options.balance_classes:
            return advantages
        batch = Counter(truth_of(group[0]) for group in groups)
        self._counts = running_counts(self._counts, batch)
        is_equal = self.options.class_weights == "equal"
        weights = equal_weights(batch) if is_equal else class_weights(self._counts, batch)
        # On advantages, because standardising would undo a weight on rewards.
        return {t: [weights[truth_of(t)] * a for a in values] for t, values in advantages.items()}

    def state(self) -> dict[str, Any]:
        return {"counts": list(self._counts.items()), "replay": self._replay.state()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._counts = dict(state["counts"])
        self._replay.restore(state["replay"])


def format_score(critique: str, review: Review, expected: int | None) -> float:
    """Score a critique's format. `expected` is the solution's steps, or None if it is malformed."""
    if not is_two_blocks(critique):
        return 0
    miscounted = not review.steps or expected not in (None, len(review.verdicts))
    return max(0, 1 - 0.8 * miscounted - 0.4 * (review.steps > 0 and review.stray_text))


def running_counts(counts: Mapping[bool, float], batch: Counter[bool]) -> dict[bool, float]:
    return {c: 0.8 * counts[c] + 0.2 * batch[c] if counts else batch[c] for c in (True, False)}


def class_weights(counts: Mapping[bool, float], batch: Counter[bool]) -> dict[bool, float]:
    """Weigh each class by 1/√count, scaled to a mean of 1 over the batch."""
    raw = {label: 1 / (math.sqrt(counts[label]) + EPSILON) for label in batch}
    mean = fmean(raw[label] for label in batch.elements())
    return {label: weight / mean for label, weight in raw.items()}


def equal_weights(batch: Counter[bool]) -> dict[bool, float]:
    """Give both classes half of the batch's weight. One alone could only teach a bias."""
    return {label: (len(batch) == 2) * batch.total() / (2 * n) for label, n in batch.items()}


def _solution(critique: Turn) -> Turn | None:
    return critique.parent
