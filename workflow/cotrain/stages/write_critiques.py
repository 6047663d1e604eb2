"""The evaluator's SFT data: true critiques of the generator's own samples, balanced by class."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from functools import partial

import pyarrow as pa

from cotrain.core.play import Episode, play_all
from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt, Role
from cotrain.core.seeds import derive_seed, rng
from cotrain.core.turns import Sampler, Turn
from cotrain.engines.endpoint import EndpointSampler
from cotrain.engines.sampling.hosts import Player
from cotrain.engines.sampling.pool import sampling_pool
from cotrain.errors import UserError
from cotrain.pipeline.specs import CritiquesSpec
from cotrain.stages.context import Context
from cotrain.stages.shards import in_shards
from cotrain.store.atomic import write_json
from cotrain.store.parquet import Row, read_rows, write_rows
from cotrain.tasks.formats import (
    CLOSING,
    EVALUATOR,
    GENERATOR,
    OPENING,
    parse_verdict,
    tidy_critique,
)

TEACHER = "teacher"
SCHEMA = pa.schema(
    {
        "problem_id": pa.string(),
        "question": pa.string(),
        "response": pa.string(),
        "right": pa.bool_(),
        "critique": pa.string(),
    }
)

log = logging.getLogger(__name__)


def run(spec: CritiquesSpec, context: Context) -> None:
    problems = context.problems(spec.data / "train.parquet")[: spec.settings.problems]
    if spec.settings.teacher is None and not any(problem.solution for problem in problems):
        raise UserError("sft.critiques: the data has no worked solutions, so set a teacher")
    local = {GENERATOR: spec.solver} | ({TEACHER: spec.teacher} if spec.teacher else {})
    players = {name: Player(context.plan.weights(ref)) for name, ref in local.items()}
    with sampling_pool(players, context.compute, context.team) as pool:
        pool.lead(partial(_write, spec, context, problems))


def _write(
    spec: CritiquesSpec, context: Context, problems: Sequence[Problem], local: Mapping[str, Sampler]
) -> None:
    roles, samplers = _cast(spec, context, local)
    shards = in_shards(context, problems, partial(_criticise, spec, roles, samplers), SCHEMA)
    kept, counts = select([row for shard in shards for row in read_rows(shard)], spec.seed)
    log.info(", ".join(f"{name} {count}" for name, count in counts.items()))
    if not kept:
        raise UserError(
            f"sft.critiques: of {counts['responses']} responses, {counts['true_of_right']} right "
            f"and {counts['true_of_wrong']} wrong ones got a true critique, and both kinds are "
            "needed. Sample more, or choose another solver or teacher."
        )
    write_rows(context.output("critiques.parquet"), kept, SCHEMA)
    write_json(context.output("counts.json"), counts)


def select(rows: Sequence[Row], seed: int) -> tuple[list[Row], dict[str, int]]:
    """Keep true verdicts, and as many on right responses as on wrong ones."""
    written = [row for row in rows if row["critique"]]
    true = [row for row in written if parse_verdict(row["critique"]) is row["right"]]
    right, wrong = ([row for row in true if row["right"] is truth] for truth in (True, False))
    chance, size = rng(seed, "class balance"), min(len(right), len(wrong))
    counts = {
        "responses": len(rows),
        "without_critique": len(rows) - len(written),
        "untrue_verdict": len(written) - len(true),
        "true_of_right": len(right),
        "true_of_wrong": len(wrong),
        "kept": 2 * size,
    }
    return chance.sample(right, size) + chance.sample(wrong, size), counts


def _cast(
    spec: CritiquesSpec, context: Context, local: Mapping[str, Sampler]
) -> tuple[dict[str, Role], dict[str, Sampler]]:
    samplers = dict(local)
    roles, teacher = {GENERATOR: spec.generator}, spec.settings.teacher
    if teacher:
        assert teacher.prompt is not None
        prompt = Prompt(teacher.prompt, OPENING[EVALUATOR], teacher.chat)
        roles[TEACHER] = Role(prompt, CLOSING[EVALUATOR], TEACHER, teacher.max_new_tokens)
        if teacher.url:
            samplers[TEACHER] = EndpointSampler(teacher, context.plan.store / "replies")
    return roles, samplers


def _criticise(
    spec: CritiquesSpec,
    roles: dict[str, Role],
    samplers: dict[str, Sampler],
    problems: Sequence[Problem],
) -> list[Row]:
    task, teacher = spec.task.single_turn(), spec.settings.teacher
    rows: dict[str, list[Row]] = {}

    async def write(episode: Episode, solution: Turn) -> str | None:
        if teacher is None:
            return task.critique(episode.problem, solution.text, solution.truncated, spec.stepwise)
        (reply,) = await episode.ask(
            TEACHER,
            parent=solution,
            temperature=teacher.temperature,
            fields=task.show(solution.text),
        )
        return None if reply.truncated else tidy_critique(reply.text)

    async def play(episode: Episode) -> None:
        problem = episode.problem
        solutions = await episode.ask(GENERATOR, spec.settings.samples)
        distinct = list({solution.text: solution for solution in solutions}.values())
        critiques = await asyncio.gather(*(write(episode, solution) for solution in distinct))
        rows[problem.id] = [
            {
                "problem_id": problem.id,
                "question": problem.question,
                "response": solution.text,
                "right": task.grade(problem, solution.text, solution.truncated).correct,
                "critique": critique,
            }
            for solution, critique in zip(distinct, critiques, strict=True)
        ]

    seed = derive_seed(spec.seed, "critiques")
    play_all(play, problems, roles, samplers, temperature=1, seed=seed)
    return [row for problem in problems for row in rows[problem.id]]
