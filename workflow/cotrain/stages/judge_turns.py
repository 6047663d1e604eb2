"""Evaluators' critiques of stored responses: other rounds', or those of a ProcessBench file."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial

from cotrain.core.credit import group_by
from cotrain.core.problem import Problem
from cotrain.core.turns import Sampler
from cotrain.engines.sampling.hosts import Player
from cotrain.engines.sampling.pool import sampling_pool
from cotrain.evaluation.examine import Examiner, Response
from cotrain.pipeline.specs import JudgeSpec, Sitting
from cotrain.stages.context import Context
from cotrain.stages.generate_turns import SCHEMA
from cotrain.stages.shards import in_shards
from cotrain.store.parquet import Row, join_files, read_rows
from cotrain.tasks.formats import EVALUATOR


def run(spec: JudgeSpec, context: Context) -> None:
    # Adapters on one base are loaded together. Whole models take turns, since few would fit.
    for sittings in group_by(spec.sittings, lambda sitting: sitting.evaluator.base):
        players = {_name(s): Player(context.plan.weights(s.evaluator)) for s in sittings}
        with sampling_pool(players, context.compute, context.team) as pool:
            for sitting in sittings:
                pool.lead(partial(_judge, spec, sitting, context))


def _name(sitting: Sitting) -> str:
    adapter = sitting.evaluator.adapter
    return f"{EVALUATOR}-{adapter.name}" if adapter else EVALUATOR


def _judge(
    spec: JudgeSpec, sitting: Sitting, context: Context, samplers: Mapping[str, Sampler]
) -> None:
    roles = {EVALUATOR: replace(spec.role, policy=_name(sitting))}
    examiner = Examiner(spec.task.single_turn(), roles, samplers, temperature=0, seed=0)
    stored: dict[str, list[Response]] = {}
    for row in read_rows(context.plan.path(sitting.responses)):
        response = Response(row["problem_id"], row["kind"], row["index"], row["text"])
        if response.is_among(spec.samples):
            stored.setdefault(response.problem_id, []).append(response)

    def judge(shard: Sequence[Problem]) -> list[Row]:
        responses = [response for problem in shard for response in stored[problem.id]]
        examiner.judge(shard, responses)
        return [asdict(response) for response in responses]

    file = spec.file(sitting)
    problems = context.problems(spec.problems)[: spec.limit]
    join_files(context.output(file), in_shards(context, problems, judge, SCHEMA, file), SCHEMA)
