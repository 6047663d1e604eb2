"""One round: play, give credit, learn, and record, step by step."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from cotrain.core.credit import Advantages
from cotrain.core.play import play_all
from cotrain.core.progress import Progress
from cotrain.core.schedule import learning_roles, problem_indices
from cotrain.core.seeds import derive_seed
from cotrain.engines.learner import Learner, Statistics
from cotrain.engines.models import LoadedPolicy, ModelLoader
from cotrain.engines.sampler import TransformersSampler
from cotrain.methods import METHODS
from cotrain.methods.base import RoundMethod
from cotrain.pipeline.specs import RoundSpec
from cotrain.stages.context import Context
from cotrain.stages.round_log import ROLLOUT_SCHEMA, rollout_rows, step_rows
from cotrain.stages.round_state import Checkpoints
from cotrain.store.atomic import write_json
from cotrain.store.parquet import Row, join_files, read_rows, write_rows


def run(spec: RoundSpec, context: Context) -> None:
    train = spec.train
    problems = context.problems(spec.data / "train.parquet")
    spec.check_inputs(context.plan.path)
    kind = METHODS[spec.method]
    assert issubclass(kind, RoundMethod)
    method = kind(spec.task.build(), train.samples, kind.Options(**spec.options))
    policies, learners = _load(spec, context)
    batch_size = context.compute.sampling_batch
    samplers = {name: TransformersSampler(policy, batch_size) for name, policy in policies.items()}
    checkpoints = Checkpoints(spec, context, learners)
    position = checkpoints.restore()

    def part(name: str, step: int) -> Path:
        return context.entry.work / f"{name}-{step}.parquet"

    before = (spec.round - 1) * train.steps_per_round
    steps = range(before + 1, before + train.steps_per_round + 1)
    progress = Progress("step", len(steps), position.step - before)
    for step in range(position.step + 1, steps.stop):
        chosen = problem_indices(len(problems), train.problems_per_step, spec.seed, step)
        turns = play_all(
            method.play,
            [problems[index] for index in chosen],
            spec.roles,
            samplers,
            temperature=train.temperature,
            seed=derive_seed(spec.seed, "step", step),
        )
        advantages = method.credit(turns)
        versions = {name: learner.version for name, learner in learners.items()}
        learned = _learn(spec, learners, advantages, learning_roles(train, spec.roles, step))

        summary = step_rows(step, turns, learned)
        rollouts = rollout_rows(step, turns, advantages, versions)
        write_rows(part("rollouts", step), rollouts, ROLLOUT_SCHEMA)
        write_rows(part("steps", step), summary)
        position.step = step
        position.generated_tokens += sum(len(turn.completion.token_ids) for turn in turns)
        if context.checkpoint_due():
            checkpoints.save_mid_round(position)
        progress.update(step - before, _rewards(summary))

    for name, learner in learners.items():
        learner.policy.save(context.output("policies") / name)
    rollout_parts = [part("rollouts", step) for step in steps]
    join_files(context.output("rollouts.parquet"), rollout_parts, ROLLOUT_SCHEMA)
    summaries = [row for step in steps for row in read_rows(part("steps", step))]
    write_rows(context.output("steps.parquet"), summaries)
    write_json(context.output("counts.json"), vars(position))
    checkpoints.save_round_end(position)


def _load(spec: RoundSpec, context: Context) -> tuple[dict[str, LoadedPolicy], dict[str, Learner]]:
    loader, locate = ModelLoader(), context.plan.weights
    policies, learners = {}, {}
    for name, settings in spec.policies.items():
        weights = locate(spec.weights_after(name, spec.previous))
        if settings.frozen:
            policies[name] = loader.frozen(weights)
            continue
        seed = derive_seed(spec.seed, "adapter", name)
        policy = policies[name] = loader.trainable(weights, settings.lora, seed)
        if context.compute.gradient_checkpointing:
            policy.recompute_activations()
        anchor = {"start": locate(settings.start), "previous": weights}.get(settings.reference)
        reference = loader.reference(anchor, settings.lora) if anchor else None
        learners[name] = Learner(
            policy, reference, settings.optimizer, spec.train, context.compute.micro_batch
        )
    return policies, learners


def _learn(
    spec: RoundSpec, learners: Mapping[str, Learner], advantages: Advantages, active: Sequence[str]
) -> dict[str, Statistics]:
    """Each policy takes one step, on the turns of those of its roles that are active."""
    # A role without a learner is frozen, and so still equal to its start.
    learned: dict[str, Statistics] = {role: {"kl": 0} for role in spec.roles}
    for name, learner in learners.items():
        batches = {
            role: {turn: values for turn, values in advantages.items() if turn.role == role}
            for role in spec.roles
            if spec.roles[role].policy == name
        }
        learned |= {r: learner.measure(batch) for r, batch in batches.items() if r not in active}
        learned |= learner.learn({r: batch for r, batch in batches.items() if r in active})
    return learned


def _rewards(summary: Sequence[Row]) -> str:
    rewards = (row for row in summary if row["metric"] == "reward")
    return ", ".join(f"{row['role']} reward {row['value']:.1f}" for row in rewards)
