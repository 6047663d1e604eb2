"""Grade one snapshot's responses, and compute its metrics."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from itertools import compress
from typing import TypeVar

import pyarrow as pa

from cotrain.core.problem import Problem
from cotrain.evaluation import dialogues, episodes
from cotrain.evaluation.audit import calibration_bins
from cotrain.evaluation.examine import Response
from cotrain.evaluation.metrics import Graded, judged_answers, measure
from cotrain.evaluation.scores import Metric, problem_rows, total_rows
from cotrain.pipeline.specs import ScoreSpec
from cotrain.stages.context import Context
from cotrain.store.parquet import Row, read_rows, write_rows
from cotrain.tasks import Task
from cotrain.tasks.agents import AgentTask
from cotrain.tasks.qa import QaTask

T = TypeVar("T")

# A rate within a class gives a problem another score in its subset than in the whole set.
WITHIN_SUBSETS = "within_subsets.parquet"
BIN_SCHEMA = pa.schema(
    {"low": pa.float64(), "belief": pa.float64(), "right": pa.float64(), "n": pa.int64()}
)


def run(spec: ScoreSpec, context: Context) -> None:
    task = spec.task.build()
    problems = {problem.id: problem for problem in context.problems(spec.problems)}
    rows = read_rows(context.plan.path(spec.generations / "responses.parquet"))
    subsets, bins = [problems[row["problem_id"]].subset for row in rows], []
    if isinstance(task, QaTask):
        graded = [dialogues.grade(row, problems[row["problem_id"]]) for row in rows]
        write_rows(context.output("responses.parquet"), graded, dialogues.GRADED_SCHEMA)
        metrics = _by_subset(partial(dialogues.measure, problems=problems), graded, subsets)
    elif isinstance(task, AgentTask):  # the environment has scored them
        write_rows(context.output("responses.parquet"), rows, episodes.SCHEMA)
        metrics = _by_subset(episodes.measure, rows, subsets)
    else:
        answers = _grade([Response(**row) for row in rows], problems, task)
        write_rows(context.output("responses.parquet"), list(map(_row, answers)))
        metrics = _by_subset(partial(measure, task=task), answers, subsets)
        bins = calibration_bins([item.judged for item in judged_answers(answers)])
    write_rows(context.output("calibration.parquet"), [part._asdict() for part in bins], BIN_SCHEMA)
    write_rows(context.output("metrics.parquet"), _with_subset(total_rows, metrics))
    scores = _with_subset(problem_rows, {"": metrics.pop("")})
    if metrics:
        write_rows(context.output(WITHIN_SUBSETS), _with_subset(problem_rows, metrics))
        scores = [row | {"subset": problems[row["problem_id"]].subset or ""} for row in scores]
    write_rows(context.output("per_problem.parquet"), scores)


def _with_subset(
    rows_of: Callable[[Sequence[Metric]], list[Row]], metrics: Mapping[str, list[Metric]]
) -> list[Row]:
    return [row | {"subset": name} for name, own in metrics.items() for row in rows_of(own)]


def _by_subset(
    measure_part: Callable[[Sequence[T]], Iterable[Metric]],
    items: Sequence[T],
    subsets: Sequence[str | None],
) -> dict[str, list[Metric]]:
    """The whole, under "", and each part of it if it has several."""
    names = sorted(filter(None, set(subsets))) if len(set(subsets)) > 1 else []
    parts = {"": items} | {n: list(compress(items, (s == n for s in subsets))) for n in names}
    return {name: list(measure_part(part)) for name, part in parts.items()}


def _grade(
    responses: Sequence[Response], problems: Mapping[str, Problem], task: Task
) -> list[Graded]:
    asked = [problems[response.problem_id] for response in responses]
    attempts = [(p, r.text, r.truncated) for p, r in zip(asked, responses, strict=True)]
    return list(map(Graded, asked, responses, task.grade_all(attempts)))


def _row(item: Graded) -> Row:
    return {
        **asdict(item.response),
        "question": item.problem.question,
        "answer": item.problem.answer,
        "final_answer": item.grade.answer,
        "status": item.grade.status,
        "correct": item.right if item.problem.has_gold else None,
        "verdict": item.verdict,
    }
