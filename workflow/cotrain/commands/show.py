"""Print what the roles said in a training step, and what each turn earned."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from textwrap import indent

import pyarrow.dataset as ds

from cotrain.console.text import printable
from cotrain.core.credit import group_by
from cotrain.errors import UserError, suggest
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.rerun import Selection
from cotrain.pipeline.specs import RoundSpec
from cotrain.store.parquet import Row
from cotrain.training.log import logged_files

COLUMNS = [
    "id", "parent", "problem_id", "role", "prompt", "text", "finish",
    "reward", "rewards", "step_rewards", "advantages",
]  # fmt: skip


def transcripts(
    plan: Plan,
    selection: Selection,
    step: int | None,
    role: str | None,
    problems: int,
    problem: str | None = None,
) -> Iterator[str]:
    """Yield each arm's transcripts, by default of its first seed and its latest step."""
    shown = False
    for own in group_by(selection.snapshots(plan), lambda snapshot: snapshot.arm):
        for snapshot in reversed([s for s in own if s.seed == own[0].seed and s.training]):
            assert snapshot.training is not None
            files = logged_files(plan.entry(snapshot.training.name), "rollouts")
            rollouts = ds.dataset(files, format="parquet")
            if problem and files:
                rollouts = rollouts.filter(ds.field("problem_id") == problem)
            steps = set(rollouts.to_table(["step"])["step"].to_pylist()) if files else set()
            if (number := step or max(steps, default=None)) not in steps:
                continue
            shown = True
            yield f"# {snapshot.arm}, seed {snapshot.seed}, round {snapshot.round}, step {number}"
            turns = rollouts.to_table(COLUMNS, filter=ds.field("step") == number).to_pylist()
            yield from step_transcripts(turns, role, problems)
            break
    if not shown:
        raise UserError(
            f"{plan.study}: the selection has no training step{f' {step}' if step else ''}"
            f"{f' with the problem {problem}' if problem else ''} yet; "
            "--split validation shows what was evaluated"
        )


def plays_in_training(plan: Plan, selection: Selection) -> bool:
    """Return whether the selection has a round that plays problems, and not stored episodes."""
    rounds = {s.training.name for s in selection.snapshots(plan) if s.training}
    return any(not RoundSpec.model_validate(plan.jobs[key].settings).is_offline() for key in rounds)


def step_transcripts(turns: Sequence[Row], role: str | None, problems: int) -> Iterator[str]:
    if role and role not in (roles := {turn["role"] for turn in turns}):
        yield f"No turn of '{role}' is in this step; {suggest(role, roles)}\n"
    chosen = [turn for turn in turns if role in (None, turn["role"])]
    episodes = group_by(chosen, lambda turn: turn["problem_id"])
    for episode in episodes[:problems]:
        yield printable(f"\n## {episode[0]['problem_id']}")
        prompts: dict[str, str] = {}
        for turn, depth in _in_reading_order(episode):
            lines = [_heading(turn)]
            if prompts.get(turn["role"]) != turn["prompt"]:
                prompts[turn["role"]] = turn["prompt"]
                lines.append(indent(turn["prompt"].rstrip(), "> ", lambda line: True))
            lines.append(turn["text"])
            yield "\n" + indent(printable("\n".join(lines)), "    " * min(depth, 2))
    yield from more_problems(len(episodes), problems)
    yield ""


def more_problems(found: int, shown: int) -> Iterator[str]:
    if found > shown:
        yield f"\nThis is {shown} of {found} problems; --problems shows more."


def _in_reading_order(turns: Sequence[Row]) -> Iterator[tuple[Row, int]]:
    """Yield each turn with its depth, and after it those that answer it."""
    known = {turn["id"] for turn in turns}
    replies = {own[0]["parent"]: own for own in group_by(turns, lambda turn: turn["parent"])}
    stack = [(turn, 0) for turn in reversed(turns) if turn["parent"] not in known]
    while stack:
        turn, depth = stack.pop()
        yield turn, depth
        stack += [(reply, depth + 1) for reply in reversed(replies.get(turn["id"], []))]


def _heading(turn: Row) -> str:
    parts = ", ".join(f"{name} {value:.3g}" for name, value in turn["rewards"])
    facts = [f"reward {turn['reward']:.3g} ({parts})" if parts else "no reward"]
    if turn["step_rewards"]:
        facts.append("steps " + " ".join(f"{value:+.2g}" for _, value in turn["step_rewards"]))
    if turn["advantages"]:
        facts.append(f"mean advantage {fmean(turn['advantages']):+.2f}")
    if turn["finish"] != "stop":
        facts.append("truncated")
    return f"[{turn['role']}] {'; '.join(facts)}"
