"""Evaluators' critiques of stored responses: other rounds', or those of a ProcessBench file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from cotrain.core.credit import group_by
from cotrain.core.play import Tool
from cotrain.core.problem import Problem
from cotrain.core.tags import EVALUATOR
from cotrain.core.turns import Sampler
from cotrain.evaluation.responses import Response, read_responses
from cotrain.pipeline.crossplay import JudgeJob, critiques_file, sittings
from cotrain.pipeline.specs import JudgeSpec, responder
from cotrain.runtime.context import Context
from cotrain.runtime.responses import EvaluationRun
from cotrain.runtime.shards import in_shards
from cotrain.store.parquet import Row, join_files


def run(spec: JudgeSpec, context: Context) -> None:
    if entrants := context.plan.entrants(spec.meeting):
        spec = spec.model_copy(update={"sittings": [JudgeJob(**own) for own in sittings(entrants)]})
    # Adapters on one base are loaded together. Whole models take turns, since few would fit.
    for together in group_by(spec.sittings, lambda sitting: sitting.evaluator.base):
        weights = {_name(s): context.plan.weights(s.evaluator) for s in together}
        toolbox = spec.dialogue.toolbox if spec.dialogue else None
        work = partial(_judge_all, spec, together, context)
        context.models.run(work, weights, toolbox)


def _judge_all(
    spec: JudgeSpec,
    together: Sequence[JudgeJob],
    context: Context,
    tools: Mapping[str, Tool],
    samplers: Mapping[str, Sampler],
) -> None:
    method = responder(spec.dialogue, spec.task.build())
    for sitting in together:
        roles = {EVALUATOR: replace(spec.role, policy=_name(sitting))}
        _judge(spec, sitting, context, EvaluationRun(method, roles, samplers, 0, 0, tools))


def _name(sitting: JudgeJob) -> str:
    adapter = sitting.evaluator.adapter
    return f"{EVALUATOR}-{adapter.name}" if adapter else EVALUATOR


def _judge(spec: JudgeSpec, sitting: JudgeJob, context: Context, evaluation: EvaluationRun) -> None:
    stored: dict[str, list[Response]] = {}
    for row in read_responses(context.plan.path(sitting.responses)):
        response = Response(row["problem_id"], row["kind"], row["index"], row["text"])
        if response.is_among(spec.samples):
            stored.setdefault(response.problem_id, []).append(response)

    def judge(shard: Sequence[Problem]) -> list[Row]:
        responses = [response for problem in shard for response in stored[problem.id]]
        evaluation.judge(shard, responses)
        return [response.row() for response in responses]

    file, schema = critiques_file(spec.sittings.index(sitting)), evaluation.method.task.schema
    problems = [own for own in context.problems(spec.problems) if own.id in stored][: spec.limit]
    join_files(context.output(file), in_shards(context, problems, judge, schema, file), schema)
