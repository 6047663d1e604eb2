"""One round: load the policies, take and record each step, and save what they have become."""

from collections.abc import Sequence
from pathlib import Path

from cotrain.core.progress import Progress
from cotrain.core.schedule import problem_indices
from cotrain.core.seeds import derive_seed
from cotrain.engines.learning.learner import Learner
from cotrain.engines.models import ModelLoader
from cotrain.engines.sampling.hosts import Player
from cotrain.engines.sampling.pool import sampling_pool
from cotrain.methods import METHODS
from cotrain.methods.base import RoundMethod
from cotrain.pipeline.specs import RoundSpec
from cotrain.stages.context import Context
from cotrain.stages.round_log import ROLLOUT_SCHEMA, rollout_rows, step_rows
from cotrain.stages.round_state import Checkpoints
from cotrain.stages.round_step import Training
from cotrain.store.atomic import write_json
from cotrain.store.parquet import Row, join_files, read_rows, write_rows


def run(spec: RoundSpec, context: Context) -> None:
    train, team = spec.train, context.team
    problems = context.problems(spec.data / "train.parquet")
    spec.check_inputs(context.plan.path)
    kind = METHODS[spec.method]
    assert issubclass(kind, RoundMethod)
    method = kind(spec.task.build(), train.samples, kind.Options(**spec.options))
    loader = ModelLoader(context.compute.sharding)
    players = {name: _load(name, spec, context, loader) for name in spec.policies}
    learners = {name: player.learner for name, player in players.items() if player.learner}
    checkpoints = Checkpoints(spec, context, learners)
    position = checkpoints.restore()

    def part(name: str, step: int) -> Path:
        return context.entry.work / f"{name}-{step}.parquet"

    before = (spec.round - 1) * train.steps_per_round
    steps = range(before + 1, before + train.steps_per_round + 1)
    with sampling_pool(players, context.compute, team, loader) as pool:
        training = Training(method, spec.roles, train, spec.seed, learners, pool, team)
        progress = Progress("step", len(steps), position.step - before)
        for step in range(position.step + 1, steps.stop):
            chosen = problem_indices(len(problems), train.problems_per_step, spec.seed, step)
            played = training.play(step, [problems[index] for index in chosen])
            learned = training.learn(step, played.advantages)

            position.step = step
            position.generated_tokens += sum(len(t.completion.token_ids) for t in played.turns)
            if team.leads:
                summary = step_rows(step, played.turns, learned)
                rollouts = rollout_rows(step, played.turns, played.advantages, played.versions)
                write_rows(part("rollouts", step), rollouts, ROLLOUT_SCHEMA)
                write_rows(part("steps", step), summary)
                progress.update(step - before, _rewards(summary))
            if context.checkpoint_due():
                checkpoints.save_mid_round(position)

    for name, learner in learners.items():
        weights = learner.state.whole_weights(team.leads)
        if team.leads:
            learner.policy.save(context.output("policies") / name, weights)
        del weights
        team.wait()
    checkpoints.save_round_end(position)
    if team.leads:
        rollout_parts = [part("rollouts", step) for step in steps]
        join_files(context.output("rollouts.parquet"), rollout_parts, ROLLOUT_SCHEMA)
        summaries = [row for step in steps for row in read_rows(part("steps", step))]
        write_rows(context.output("steps.parquet"), summaries)
        write_json(context.output("counts.json"), vars(position))


def _load(name: str, spec: RoundSpec, context: Context, loader: ModelLoader) -> Player:
    settings, locate = spec.policies[name], context.plan.weights
    weights = locate(spec.weights_after(name, spec.previous))
    if settings.frozen:
        return Player(weights)
    policy = loader.trainable(weights, settings.lora, derive_seed(spec.seed, "adapter", name))
    anchor = {"start": locate(settings.start), "previous": weights}.get(settings.reference)
    reference = loader.reference(anchor, settings.lora) if anchor and spec.train.loss.kl else None
    learner = Learner(
        policy, reference, settings.optimizer, spec.train, context.compute, context.team
    )
    return Player(weights, settings.lora, learner)


def _rewards(summary: Sequence[Row]) -> str:
    rewards = (row for row in summary if row["metric"] == "reward")
    return ", ".join(f"{row['role']} reward {row['value']:.1f}" for row in rewards)
