"""`cotrain generate`: a user's file, with the model's columns added."""

import csv
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from cotrain.commands.cast import Cast
from cotrain.commands.grade import RESPONSE, column_texts
from cotrain.commands.terminal import log_to_terminal
from cotrain.config.data import Columns
from cotrain.core.problem import Problem
from cotrain.core.progress import Progress
from cotrain.core.turns import Sampler
from cotrain.data.cells import cell_text
from cotrain.data.columns import named_columns, to_problems
from cotrain.data.files import read_table
from cotrain.data.multiple_choice import CHOICE_HEADER, has_choices, to_multiple_choice
from cotrain.data.reading import one_row_a_question, to_reading
from cotrain.data.spreadsheet import GENERATED_COLUMN, as_text
from cotrain.data.table import find_column
from cotrain.data.verbatim import to_verbatim
from cotrain.errors import UserError
from cotrain.evaluation.examine import Examiner, Response, solvers
from cotrain.stages.runner import quieten_libraries
from cotrain.store.atomic import atomic
from cotrain.tasks.formats import EVALUATOR, parse_verdict
from cotrain.tasks.own import OwnTask
from cotrain.tasks.reading import ReadingTask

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
    read: Callable[..., list[Problem]] = (
        to_multiple_choice if has_choices(table, columns) else to_problems
    )
    if isinstance(cast.task, OwnTask):
        read = to_verbatim
    if isinstance(cast.task, ReadingTask):
        table, read = one_row_a_question(table), partial(to_reading, passages="whole")
    problems = read(table, columns, need_answers=False)
    given = column_texts(table, RESPONSE) if judge and find_column(table, RESPONSE) else None
    if output.exists():
        raise UserError(f"{output} exists already; name a new file")
    if judge and EVALUATOR not in cast.roles:
        raise UserError("--judge: this arm has no evaluator")
    if given and samples:
        raise UserError(f"--samples: {file} has responses, which are judged and not resampled")

    wanted = [] if given else ["response", "truncated"]
    wanted += [GENERATED_COLUMN, *(["correct"] if any(p.answer for p in problems) else [])]
    wanted += ["critique", "verdict"] if judge else []
    suffixes = ["", *(f"_{number + 2}" for number in range(samples))]
    added = {
        (position, name): _unused(name + suffix, table.columns)
        for position, suffix in enumerate(suffixes)
        for name in wanted
    }

    def write(writer: Any, samplers: Mapping[str, Sampler]) -> None:
        examiner = Examiner(cast.task, cast.roles, samplers, cast.temperature, cast.seed)
        progress = Progress("question", len(problems))
        for start in range(0, len(problems), PROBLEMS_AT_ONCE):
            part = slice(start, start + PROBLEMS_AT_ONCE)
            groups = _respond(examiner, problems[part], given and given[part], samples, judge)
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
        _with_samplers(
            cast, solvers(cast.roles) * (not given) + [EVALUATOR] * judge, partial(write, writer)
        )


def _unused(name: str, columns: Sequence[str]) -> str:
    """A user's column is never overwritten."""
    taken = {column.strip().lower() for column in columns}
    while name in taken:
        name = f"new_{name}"
    return name


def _with_samplers(
    cast: Cast, speakers: Sequence[str], work: Callable[[Mapping[str, Sampler]], None]
) -> None:
    quieten_libraries()
    log_to_terminal()
    # Only now, after the quick checks.
    from cotrain.engines.sampling.hosts import Player
    from cotrain.engines.sampling.pool import sampling_pool

    policies = (cast.roles[role].policy for role in speakers)
    players = {policy: Player(cast.weights[policy]) for policy in policies}
    with sampling_pool(players, cast.compute) as pool:
        pool.lead(work)


def _respond(
    examiner: Examiner,
    problems: Sequence[Problem],
    given: Sequence[str] | None,
    samples: int,
    judge: bool,
) -> list[list[Response]]:
    if given:
        pairs = zip(problems, given, strict=True)
        responses = [Response(problem.id, "greedy", 0, text) for problem, text in pairs]
    else:
        responses = examiner.answer(problems, samples)
    if judge:
        examiner.judge(problems, responses)
    return [list(group) for _, group in groupby(responses, lambda response: response.problem_id)]


def _describe(cast: Cast, problem: Problem, response: Response) -> dict[str, Any]:
    text, truncated = response.text, response.truncated
    grade = cast.task.grade(problem, text, truncated) if problem.answer else None
    return {
        "response": text,
        "truncated": truncated,
        GENERATED_COLUMN: cast.task.answer(problem, text, truncated),
        "correct": grade.correct if grade and grade.status != "timeout" else None,
        "critique": response.critique,
        "verdict": _VERDICTS[parse_verdict(response.critique or "")],
    }
