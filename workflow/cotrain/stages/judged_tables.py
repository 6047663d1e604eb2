"""Score what `judge_turns` wrote, against grades and labels that other jobs hold."""

from collections.abc import Iterator
from pathlib import Path

from cotrain.evaluation.audit import Judged, verdict_rates
from cotrain.evaluation.examine import ANSWERS
from cotrain.evaluation.first_errors import Reviewed, first_errors
from cotrain.evaluation.scores import Metric, mean_of
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.specs import Meeting, StepAudit
from cotrain.store.parquet import Row, read_rows
from cotrain.tasks.formats import EVALUATOR, parse_verdict


def meeting_metrics(plan: Plan, meeting: Meeting, problems: int) -> list[Metric]:
    """On the responses that the generator's own round judged, so that a column's cells compare."""
    graded = _judged_answers(plan.path(meeting.scores / "responses.parquet"), problems)
    judged = read_rows(plan.path(meeting.critiques)) if meeting.critiques else graded
    verdicts = {_identity(row): parse_verdict(row["critique"]) for row in judged}
    outcomes = [
        Judged(row["problem_id"], row["correct"], verdicts[_identity(row)])
        for row in graded
        if row["correct"] is not None
    ]
    return list(verdict_rates(outcomes)) if outcomes else []


def audit_metrics(plan: Plan, audit: StepAudit) -> Iterator[Metric]:
    labels = {row["problem_id"]: row for row in read_rows(plan.path(audit.labels))}
    task, reviewed, judged = plan.task.single_turn(), [], []
    critiques = read_rows(plan.path(audit.critiques))
    for row in critiques:
        name, critique = row["problem_id"], row["critique"]
        steps, first_error = labels[name]["steps"], labels[name]["first_error"]
        judged.append(Judged(name, first_error is None, parse_verdict(critique)))
        reviewed.append(Reviewed(name, steps, first_error, task.review(critique).verdicts))
    yield from verdict_rates(judged)
    yield mean_of(EVALUATOR, "no_verdict_rate", [item.verdict is None for item in judged])
    yield mean_of(EVALUATOR, "truncation_rate", [row["critique_truncated"] for row in critiques])
    if audit.stepwise:
        yield from first_errors(reviewed)


def _judged_answers(file: Path, problems: int) -> list[Row]:
    rows = read_rows(file)
    chosen = set(list(dict.fromkeys(row["problem_id"] for row in rows))[:problems])
    answers = (row for row in rows if row["kind"] in ANSWERS)
    return [row for row in answers if row["problem_id"] in chosen and row["critique"] is not None]


def _identity(row: Row) -> tuple[str, str, int]:
    return row["problem_id"], row["kind"], row["index"]
