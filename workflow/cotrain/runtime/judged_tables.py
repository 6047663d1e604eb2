"""Score what `judge_turns` wrote, against grades and labels that other jobs hold."""

from collections.abc import Iterator
from pathlib import Path
from typing import cast

from cotrain.core.tags import EVALUATOR, parse_verdict
from cotrain.evaluation.audit import Judged, no_verdict_rate, overflow_rate, verdict_rates
from cotrain.evaluation.first_errors import Reviewed, first_errors
from cotrain.evaluation.responses import ANSWERS, overflowed
from cotrain.evaluation.scores import Metric, share_of
from cotrain.pipeline.keys import Ref
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.specs import Hearing, StepAudit
from cotrain.store.parquet import Row, read_rows
from cotrain.tasks.text_task import TextTask


def cell_metrics(plan: Plan, scores: Ref, critiques: Ref | None, problems: int) -> list[Metric]:
    """Measure on the responses that the generator's own round judged, so that cells compare."""
    graded = _judged_answers(plan.path(scores / "responses.parquet"), problems)
    judged = read_rows(plan.path(critiques)) if critiques else graded
    by_response = {_identity(row): row for row in judged}
    outcomes = [
        _judged(by_response[_identity(row)], row["correct"])
        for row in graded
        if row["correct"] is not None
    ]
    return list(verdict_rates(outcomes))


def hearing_metrics(plan: Plan, hearing: Hearing) -> list[Metric]:
    graded = read_rows(plan.path(hearing.scores / "responses.parquet"))
    truths = {_identity(row): row["correct"] for row in graded}
    judged = ((row, truths[_identity(row)]) for row in read_rows(plan.path(hearing.critiques)))
    return list(verdict_rates([_judged(row, right) for row, right in judged if right is not None]))


def audit_metrics(plan: Plan, audit: StepAudit) -> Iterator[Metric]:
    labels = {row["problem_id"]: row for row in read_rows(plan.path(audit.labels))}
    task, reviewed, judged = cast(TextTask, plan.task.build()), [], []
    critiques = read_rows(plan.path(audit.critiques))
    for row in critiques:
        name, verdicts = row["problem_id"], task.review(row["critique"]).verdicts
        steps, first_error = labels[name]["steps"], labels[name]["first_error"]
        judged.append(_judged(row, first_error is None))
        reviewed.append(Reviewed(name, steps, first_error, verdicts, judged[-1].was_read))
    yield from verdict_rates(judged)
    if read := [(item, row) for item, row in zip(judged, critiques, strict=True) if item.was_read]:
        yield no_verdict_rate([item for item, _ in read])
        cut = [(item.problem_id, row["critique_truncated"]) for item, row in read]
        yield share_of(EVALUATOR, "truncation_rate", cut)
    yield overflow_rate(judged)
    if audit.stepwise:
        yield from first_errors(reviewed)


def _judged(row: Row, right: bool) -> Judged:
    was_read = not overflowed(row["critique_truncated"], row["critique_tokens"])
    return Judged(row["problem_id"], right, parse_verdict(row["critique"]), was_read=was_read)


def _judged_answers(file: Path, problems: int) -> list[Row]:
    rows = read_rows(file)
    chosen = set(list(dict.fromkeys(row["problem_id"] for row in rows))[:problems])
    answers = (row for row in rows if row["kind"] in ANSWERS)
    return [row for row in answers if row["problem_id"] in chosen and row["critique"] is not None]


def _identity(row: Row) -> tuple[str, str, int]:
    return row["problem_id"], row["kind"], row["index"]
