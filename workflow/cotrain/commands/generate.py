"""`cotrain generate`: a user's file, with the model's columns added."""

import csv
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from cotrain.commands.cast import Cast
from cotrain.commands.grade import RESPONSE, column_texts
from cotrain.config.data import Columns
from cotrain.console.text import log_to_terminal
from cotrain.core.play import Tool
from cotrain.core.problem import Problem
from cotrain.core.tags import EVALUATOR, parse_verdict
from cotrain.core.turns import Sampler
from cotrain.data.cells import cell_text
from cotrain.data.columns import named_columns
from cotrain.data.files import read_table
from cotrain.data.multiple_choice import CHOICE_HEADER
from cotrain.data.spreadsheet import GENERATED_COLUMN, as_text
from cotrain.data.table import find_column
from cotrain.errors import UserError
from cotrain.evaluation.responses import Response
from cotrain.pipeline.data_needs import DataNeeds
from cotrain.progress import Progress
from cotrain.runtime.resident import ResidentModels
from cotrain.runtime.responses import EvaluationRun
from cotrain.runtime.runner import quieten_libraries
from cotrain.store.atomic import atomic
from cotrain.tasks.sources import read_questions

PROBLEMS_AT_ONCE = 64
_VERDICTS = {True: "correct", False: "wrong", None: ""}


def generate_file(
    file: Path,
    output: Path,
    cast: Cast,
    columns: Columns,
    samples: int,
    judge: bool,
    encoding: str | None = None,
) -> None:
    table = read_table(file, (*named_columns(columns), *CHOICE_HEADER), encoding=encoding)
    table, problems = read_questions(table, columns, cast.method.task.layout)
    DataNeeds(cast.roles).check(problems)
    given = column_texts(table, RESPONSE) if judge and find_column(table, RESPONSE) else None
    if output.exists():
        raise UserError(f"{output} exists already; name a new file")
    if judge and EVALUATOR not in cast.roles:
        raise UserError("--judge: this arm has no evaluator")
    if given and samples:
        raise UserError(f"--samples: {file} has responses, which are judged and not resampled")

    wanted = [] if given else ["response", "truncated"]
    wanted += [GENERATED_COLUMN, *(["correct"] if any(p.has_gold for p in problems) else [])]
    wanted += ["critique", "verdict"] if judge else []
    suffixes = ["", *(f"_{number + 2}" for number in range(samples))]
    added = {
        (position, name): _unused(name + suffix, table.columns)
        for position, suffix in enumerate(suffixes)
        for name in wanted
    }

    def write(writer: Any, tools: Mapping[str, Tool], samplers: Mapping[str, Sampler]) -> None:
        evaluation = EvaluationRun(
            cast.method, cast.roles, samplers, cast.temperature, cast.seed, tools
        )
        progress = Progress("question", len(problems))
        for start in range(0, len(problems), PROBLEMS_AT_ONCE):
            part = slice(start, start + PROBLEMS_AT_ONCE)
            groups = _respond(evaluation, problems[part], given and given[part], samples, judge)
            for row, problem, group in zip(table.rows[part], problems[part], groups, strict=True):
                results = [_describe(cast, problem, response) for response in group]
                kept = (
                    v if isinstance(v, str) else cell_text(v) for v in map(row.get, table.columns)
                )
                new = (results[position][name] for position, name in added)
                writer.writerow(map(as_text, [*kept, *new]))
            progress.update(min(part.stop, len(problems)))

    # Opened before the model is, so that an unwritable place costs nothing.
    with atomic(output) as scratch, scratch.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(map(as_text, [*table.columns, *added.values()]))
        quieten_libraries()
        log_to_terminal()
        solving = [r for r in cast.roles if r != EVALUATOR or cast.method.overrides("respond")]
        policies = [cast.roles[role].policy for role in solving * (not given) + [EVALUATOR] * judge]
        weights = {policy: cast.weights[policy] for policy in policies}
        with ResidentModels(cast.plan) as models:
            models.run(partial(write, writer), weights, cast.toolbox)


def _unused(name: str, columns: Sequence[str]) -> str:
    """Return a name that none of the user's columns has."""
    taken = {column.strip().lower() for column in columns}
    while name in taken:
        name = f"new_{name}"
    return name


def _respond(
    evaluation: EvaluationRun,
    problems: Sequence[Problem],
    given: Sequence[str] | None,
    samples: int,
    judge: bool,
) -> list[list[Response]]:
    if given:
        pairs = zip(problems, given, strict=True)
        responses = [Response(problem.id, "greedy", 0, text) for problem, text in pairs]
    else:
        responses = evaluation.respond(problems, samples)
    if judge:
        evaluation.judge(problems, responses)
    return [list(group) for _, group in groupby(responses, lambda response: response.problem_id)]


def _describe(cast: Cast, problem: Problem, response: Response) -> dict[str, Any]:
    text, truncated = response.text, response.truncated
    grade = cast.method.task.grade(problem, text, truncated) if problem.has_gold else None
    return {
        "response": text,
        "truncated": truncated,
        GENERATED_COLUMN: cast.method.task.answer(problem, text, truncated),
        "correct": grade.correct if grade and grade.status != "timeout" else None,
        "critique": response.critique,
        "verdict": _VERDICTS[parse_verdict(response.critique or "")],
    }
