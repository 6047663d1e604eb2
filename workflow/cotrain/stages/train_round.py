"""One round: load the policies, take and record each step, and save what they have become."""

import logging
from pathlib import Path

from cotrain.pipeline.specs import RoundSpec
from cotrain.progress import Progress
from cotrain.runtime.context import Context
from cotrain.store.atomic import link_tree, read_json, write_json
from cotrain.store.parquet import join_files, read_rows, write_part, write_rows
from cotrain.training.checkpoints import Checkpoints, Position, step_part
from cotrain.training.log import ROLLOUT_SCHEMA, STEP_SCHEMA, rollout_rows, step_line, step_rows
from cotrain.training.session import Session

log = logging.getLogger(__name__)


def run(spec: RoundSpec, context: Context) -> None:
    train, world = spec.train, context.world
    spec.check_inputs(context.plan.path)
    previous = context.plan.path(spec.previous) if spec.previous else None
    if previous and Position(**read_json(previous / "counts.json")).has_spent(train):
        Checkpoints(context, spec.build(), {}, {}).carry_over()
        _stand_still(previous, context)
        return

    session = Session(spec, context)
    learners, critics = session.learners, session.critics
    checkpoints = Checkpoints(context, session.method, learners, critics)
    schedule, steps = spec.schedule, spec.steps
    position = checkpoints.restore(steps.start)
    before = steps.start - 1
    with session.open() as training:
        progress = Progress("step", len(steps), position.step - before)
        while position.step + 1 in steps and not position.has_spent(train):
            step, played = session.play(training, position.step + 1)
            learned, turns = training.learn(step, played), played.all_turns

            position.step = step.number
            position.generated_tokens += sum(t.completion.generated_tokens for t in turns)
            flops = training.take_flops()
            position.flops = None if position.flops is None else position.flops + flops
            if world.leads:
                if step.number == 1:  # so that a state which cannot be saved costs no whole round
                    checkpoints.memory.state()
                summary = step_rows(step.number, turns, learned)
                credited = played.advantages | played.gradient
                rows = rollout_rows(step.number, turns, credited, played.versions)
                write_part(step_part(context, "rollouts", step.number), rows, ROLLOUT_SCHEMA)
                write_part(step_part(context, "steps", step.number), summary, STEP_SCHEMA)
                last = position.steps_paid_for(train)
                line = step_line(schedule.phase(step.number), summary)
                progress.update(step.number - before, line, last and last - before)
            if context.checkpoint_due():
                checkpoints.save_mid_round(position)
    if position.has_spent(train):
        log.info("the budget is spent after step %d, so this arm ends", position.step)

    for name, learner in learners.items():
        weights = learner.state.whole_weights(world.leads)
        if world.leads:
            learner.policy.save(context.output("policies") / name, weights)
        del weights
        world.wait()
    checkpoints.save_round_end(position)
    if world.leads:
        for role, critic in critics.items():
            critic.save(context.output("critics") / role, with_optimizer=False)
        _join_logs(context, range(steps.start, position.step + 1))
        counts = vars(position) | {"step": schedule.counted(position.step)}
        write_json(context.output("counts.json"), counts)


def _stand_still(previous: Path, context: Context) -> None:
    if context.world.leads:
        log.info("the budget is spent, so the weights stay as they are")
        for name in ("policies", "critics"):
            if (previous / name).exists():
                link_tree(previous / name, context.output(name))
        _join_logs(context, range(0))
        write_json(context.output("counts.json"), read_json(previous / "counts.json"))


def _join_logs(context: Context, steps: range) -> None:
    parts = [step_part(context, "rollouts", step) for step in steps]
    join_files(context.output("rollouts.parquet"), parts, ROLLOUT_SCHEMA)
    summaries = [row for step in steps for row in read_rows(step_part(context, "steps", step))]
    write_rows(context.output("steps.parquet"), summaries, STEP_SCHEMA)
