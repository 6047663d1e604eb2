"""Print what an arm answered on held-out problems, with grades and verdicts."""

import json
from collections.abc import Callable, Iterator, Sequence
from textwrap import indent
from typing import NamedTuple

from cotrain.commands.show import more_problems
from cotrain.console.text import printable
from cotrain.core.credit import group_by
from cotrain.data.parquet import read_problems
from cotrain.errors import UserError, suggest
from cotrain.evaluation.pairs import PAIR
from cotrain.evaluation.responses import ANSWERS
from cotrain.pipeline.plan import Plan, Snapshot
from cotrain.pipeline.reconcile import outdated
from cotrain.pipeline.rerun import Selection
from cotrain.pipeline.specs import ScoreSpec
from cotrain.store.parquet import Row, read_rows

FILTERS: dict[str, Callable[[Row], bool]] = {
    "right": lambda row: row["correct"] is True,
    "wrong": lambda row: row["correct"] is False,
    "truncated": lambda row: bool(row.get("truncated") or row.get("overflow")),
    "false-accepts": lambda row: row["correct"] is False and row.get("verdict") is True,
    # As in `false_reject_rate`, a missing verdict is no acceptance.
    "false-rejects": lambda row: row["correct"] is True and _is_judged(row) and not row["verdict"],
    "no-verdict": lambda row: _is_judged(row) and row["verdict"] is None,
    "decoys": lambda row: True,
}


class Wanted(NamedTuple):
    split: str
    dataset: str | None = None
    problem: str | None = None
    only: str | None = None  # among the filters
    role: str | None = None
    problems: int = 1


def responses(plan: Plan, selection: Selection, wanted: Wanted) -> Iterator[str]:
    """Yield each arm's responses, by default of its first seed and its latest scored round."""
    pending, shown = outdated(plan), False
    snapshots = selection.snapshots(plan)
    ending = f"-{wanted.split}"
    sets = [n.removesuffix(ending) for s in snapshots for n in s.scores if n.endswith(ending)]
    if wanted.dataset and wanted.dataset not in sets:
        hint = suggest(wanted.dataset, set(sets))
        raise UserError(f"--dataset {wanted.dataset}: it has no {wanted.split} problems; {hint}")
    for own in group_by(snapshots, lambda snapshot: snapshot.arm):
        scored = [
            (snapshot, name)
            for snapshot in reversed(own)
            for name, ref in snapshot.scores.items()
            if snapshot.seed == own[0].seed and name.endswith(ending) and ref.name not in pending
            if wanted.dataset in (None, name.removesuffix(ending))
        ]
        for snapshot, name in scored[:1]:
            shown = True
            yield from _of_snapshot(plan, snapshot, name, wanted)
    if not shown:
        raise UserError(
            f"{plan.study}: the selection has no scored {wanted.split} problems yet; by default, "
            "only round 0 and the last round have test problems"
        )


def _of_snapshot(plan: Plan, snapshot: Snapshot, name: str, wanted: Wanted) -> Iterator[str]:
    rows = read_rows(plan.path(snapshot.scores[name] / "responses.parquet"))
    if wanted.problem and wanted.problem not in (ids := {row["problem_id"] for row in rows}):
        raise UserError(
            f"--problem {wanted.problem}: {name} has none such; its first is {min(ids)}"
        )
    # Decoys are made up for the audit, and would pass for the generator's own responses.
    rows = [row for row in rows if (row["kind"] in (*ANSWERS, PAIR)) != (wanted.only == "decoys")]
    rows = [row for row in rows if wanted.problem in (None, row["problem_id"])]
    chosen = list(filter(FILTERS[wanted.only], rows)) if wanted.only else rows
    count = f"{wanted.only}: {len(chosen)} of {len(rows)}" if wanted.only else len(rows)
    place = f"{snapshot.arm}, seed {snapshot.seed}, round {snapshot.round}"
    yield f"# {place}, {name} ({count} responses)"
    spec = ScoreSpec.model_validate(plan.jobs[snapshot.scores[name].name].settings)
    chats = {problem.id: problem.messages for problem in read_problems(plan.path(spec.problems))}
    groups = group_by(chosen, lambda row: row["problem_id"])
    for own in groups[: wanted.problems]:
        yield printable("\n".join(_problem(own, chats[own[0]["problem_id"]], wanted.role)))
    yield from more_problems(len(groups), wanted.problems)
    yield ""


def _problem(
    rows: Sequence[Row], chat: Sequence[tuple[str, str]], role: str | None
) -> Iterator[str]:
    yield f"\n## {rows[0]['problem_id']}"
    yield from (_quoted(f"{speaker}: {text}") for speaker, text in chat)
    question = None
    for row in rows:
        if question != (question := row["question"]):  # a judge sees a pair in two orders
            yield _quoted(question)
            yield from [f"gold: {row.get('answer')}"] * (row.get("answer") is not None)
        yield f"\n[{row['kind']}] {'; '.join(_grades(row))}"
        yield from _said(row, role)
        if _is_judged(row) and role in (None, "evaluator"):
            verdict = {True: "accepts", False: "rejects", None: "no verdict"}[row["verdict"]]
            yield indent(f"[evaluator] {verdict}\n{row['critique']}", "    ")


def _grades(row: Row) -> Iterator[str]:
    yield {True: "right", False: "wrong", None: "ungraded"}[row["correct"]]
    for name in ("score", "f1"):
        if row.get(name) is not None:
            yield f"{name} {row[name]:.3g}"
    for role, rewards in json.loads(row.get("rewards") or "{}").items():
        yield from (f"{role} {n} {value:.3g}" for n, value in rewards.items() if value is not None)
    yield from ["truncated"] * bool(row.get("truncated"))
    yield from ["context full"] * bool(row.get("overflow"))


def _said(row: Row, role: str | None) -> Iterator[str]:
    """Yield an episode's moves, a dialogue's turns, or else the response."""
    if "moves" in row:
        yield from map(_quoted, filter(None, [row.get("first_observation")]))
        for move in (move for move in row["moves"] if role in (None, move["role"])):
            notes = " (unparsed)" * (not move["move"]) + " (invalid)" * (move["valid"] is False)
            yield f"[{move['role']}]{notes} {move['move'] or move['said']}"
            yield from map(_quoted, filter(None, [move["observation"]]))
    elif row.get("turns"):
        for turn in (turn for turn in row["turns"] if role in (None, turn["role"])):
            yield from (f"[{turn['role']}]", _quoted(turn["heard"]), turn["said"])
    else:
        yield row["text"]


def _quoted(text: str) -> str:
    return indent(text.strip(), "> ", lambda line: True)


def _is_judged(row: Row) -> bool:
    return row.get("critique") is not None
