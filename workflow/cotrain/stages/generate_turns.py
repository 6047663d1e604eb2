"""One snapshot's responses and critiques, dialogues or episodes, on one split."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial

import pyarrow as pa

from cotrain.core.play import Tool
from cotrain.core.problem import Problem
from cotrain.core.turns import Sampler
from cotrain.engines.models import count_parameters, load_codec
from cotrain.engines.sampling.hosts import Player
from cotrain.engines.sampling.pool import sampling_pool
from cotrain.evaluation import dialogues
from cotrain.evaluation.examine import Examiner, planted, probes
from cotrain.pipeline.specs import DialogueSpec, GenerateSpec
from cotrain.stages.context import Context
from cotrain.stages.generate_episodes import add_values, play_episodes
from cotrain.stages.round_room import check_room
from cotrain.stages.shards import in_shards
from cotrain.stages.toolbox import open_tools
from cotrain.store.atomic import write_json
from cotrain.store.parquet import Row, join_files
from cotrain.tasks.formats import EVALUATOR

SCHEMA = pa.schema(
    {
        "problem_id": pa.string(),
        "kind": pa.string(),
        "index": pa.int64(),
        "text": pa.string(),
        "truncated": pa.bool_(),
        "tokens": pa.int64(),
        "critique": pa.string(),
        "critique_truncated": pa.bool_(),
        "critique_tokens": pa.int64(),
        "belief": pa.float64(),
    }
)


def run(spec: GenerateSpec, context: Context) -> None:
    problems = context.problems(spec.problems)[: spec.limit]
    check_room(context.plan, spec.roles, spec.weights, problems)
    players = {name: Player(context.plan.weights(ref)) for name, ref in spec.weights.items()}
    toolbox = many_turns.toolbox if (many_turns := spec.dialogue or spec.agent) else None
    with (
        open_tools(toolbox, context, lambda role: load_codec(players[role].weights)) as tools,
        sampling_pool(players, context.compute, context.team) as pool,
    ):
        if spec.dialogue:
            pool.lead(partial(_converse, spec, spec.dialogue, context, tools))
        elif spec.agent:
            pool.lead(partial(play_episodes, spec, spec.agent, context, tools))
        else:
            pool.lead(partial(_generate, spec, context))
    if context.team.leads:
        if spec.agent and spec.agent.critics:
            add_values(spec, spec.agent, context)
        sizes = {role: count_parameters(player.weights) for role, player in players.items()}
        write_json(context.output("parameters.json"), sizes)


def _converse(
    spec: GenerateSpec,
    dialogue: DialogueSpec,
    context: Context,
    tools: Mapping[str, Tool],
    samplers: Mapping[str, Sampler],
) -> None:
    examiner = dialogues.DialogueExaminer(
        dialogue.build(spec.task), spec.roles, samplers, tools, spec.temperature, spec.seed
    )
    problems = context.problems(spec.problems)[: spec.limit]
    examine = partial(examiner.answer, samples=spec.samples)
    shards = in_shards(context, problems, examine, dialogues.SCHEMA)
    join_files(context.output("responses.parquet"), shards, dialogues.SCHEMA)


def _generate(spec: GenerateSpec, context: Context, samplers: Mapping[str, Sampler]) -> None:
    problems = context.problems(spec.problems)[: spec.limit]
    probed = set(problems[: spec.probe_problems])
    examiner = Examiner(spec.task.single_turn(), spec.roles, samplers, spec.temperature, spec.seed)

    def examine(shard: Sequence[Problem]) -> list[Row]:
        responses = examiner.answer(shard, spec.samples)
        if EVALUATOR in spec.roles:
            judged = [response for response in responses if response.is_among(spec.judged_samples)]
            decoys = []
            for problem in filter(probed.__contains__, shard):
                own = [response for response in judged if response.problem_id == problem.id]
                decoys += [*probes(problem), *planted(own)]
            examiner.judge(shard, judged + decoys)
            responses += decoys
        return [asdict(response) for response in responses]

    shards = in_shards(context, problems, examine, SCHEMA)
    join_files(context.output("responses.parquet"), shards, SCHEMA)
