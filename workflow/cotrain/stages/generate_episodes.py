"""The part of `generate_turns` that plays a text environment."""

from collections.abc import Mapping
from functools import partial

from cotrain.config.environment import Critic as CriticSettings
from cotrain.core.play import Tool
from cotrain.core.turns import Completion, Sampler
from cotrain.engines.devices import on_gpu
from cotrain.engines.learning.batching import micro_batches
from cotrain.engines.learning.critic import Critic
from cotrain.engines.learning.scorers import end_states, scorer_of
from cotrain.engines.models import ModelLoader
from cotrain.evaluation.episodes import SCHEMA, EpisodeExaminer
from cotrain.pipeline.specs import AgentSpec, GenerateSpec
from cotrain.stages.context import Context
from cotrain.stages.shards import in_shards
from cotrain.store.parquet import join_files, read_rows, write_rows
from cotrain.tasks.agents import AgentTask

APPRAISED_PROBLEMS = 4  # the first, which the report shows
FILE = "responses.parquet"


def play_episodes(
    spec: GenerateSpec,
    agent: AgentSpec,
    context: Context,
    tools: Mapping[str, Tool],
    samplers: Mapping[str, Sampler],
) -> None:
    task, problems = spec.task.build(), context.problems(spec.problems)[: spec.limit]
    assert isinstance(task, AgentTask)
    examiner = EpisodeExaminer(
        task,
        agent.levels,
        agent.max_steps,
        spec.roles,
        samplers,
        tools,
        spec.temperature,
        spec.seed,
        appraised=frozenset(problems[:APPRAISED_PROBLEMS] if agent.critics else ()),
    )
    shards = in_shards(context, problems, partial(examiner.play, samples=spec.samples), SCHEMA)
    join_files(context.output(FILE), shards, SCHEMA)


def add_values(spec: GenerateSpec, agent: AgentSpec, context: Context) -> None:
    """Once the sampler has given its memory back."""
    rows, loader = read_rows(context.output(FILE)), ModelLoader()
    for role, folder in agent.critics.items():
        policy = loader.frozen(context.plan.weights(spec.weights[role]))
        critic = Critic(policy.width, CriticSettings())
        critic.restore(context.plan.path(folder))
        scorer = scorer_of(policy.model)
        moves = [m for row in rows for m in row["moves"] if m["role"] == role and m["token_ids"]]
        turns = [Completion("", "stop", move["prompt_ids"], move["token_ids"]) for move in moves]
        tokens = context.compute.tokens_per_pass(on_gpu())
        for batch in filter(None, micro_batches(turns, tokens, 1, scorer.shares_prompts)):
            values = critic.values(end_states(scorer, [turns[index] for index in batch]))
            for index, (q, v) in zip(batch, values, strict=True):
                moves[index].update(q=q, v=v)
    write_rows(context.output(FILE), rows, SCHEMA)
