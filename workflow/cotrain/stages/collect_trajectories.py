"""Play an environment's expert and worse imitations of it, or read a user's own trajectories."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from cotrain.core.play import Episode, Tool, play_all
from cotrain.core.problem import Problem
from cotrain.core.seeds import rng
from cotrain.data.expert_files import read_expert_file
from cotrain.environments.calls import ENVIRONMENT
from cotrain.environments.session import Session
from cotrain.environments.trajectories import Collector
from cotrain.errors import UserError
from cotrain.pipeline.environment_specs import CollectSpec
from cotrain.stages.context import Context
from cotrain.stages.shards import in_shards
from cotrain.stages.toolbox import open_environments
from cotrain.store.atomic import write_json
from cotrain.store.parquet import Row, read_rows, write_rows
from cotrain.store.segments import FILE, SCHEMA, segment_row

_SHARD = pa.schema(
    {"segments": pa.list_(pa.struct(SCHEMA)), "counts": pa.map_(pa.string(), pa.int64())}
)

log = logging.getLogger(__name__)


def run(spec: CollectSpec, context: Context) -> None:
    rows = [
        segment_row(segment)
        for level in ("high", "low")
        if level in spec.files
        for segment in read_expert_file(context.plan.path(spec.files[level]), level, spec.encoding)
    ]
    counts: Counter[str] = Counter()
    if spec.environment:
        problems = context.problems(spec.data / "train.parquet")[: spec.settings.variations]
        with open_environments(spec.environment, context) as pool:
            shards = in_shards(context, problems, partial(_collect, spec, pool), _SHARD)
        for variation in (row for shard in shards for row in read_rows(shard)):
            rows += variation["segments"]
            counts.update(dict(variation["counts"]))
        if not counts["expert_episodes"]:
            raise UserError(
                f"the expert's actions won none of {len(problems)} variations when replayed"
            )
    counts.update(f"{row['level']}_segments" for row in rows)
    write_rows(context.output(FILE), rows, SCHEMA)
    write_json(context.output("counts.json"), dict(sorted(counts.items())))
    log.info(", ".join(f"{name} {count}" for name, count in sorted(counts.items())))


def _collect(spec: CollectSpec, pool: Tool, problems: Sequence[Problem]) -> list[Row]:
    rows: dict[Problem, Row] = {}

    async def play(episode: Episode) -> None:
        name = episode.problem.question
        session = Session(name, episode.use)
        collector = Collector(session, name, spec.settings, rng("trajectories", name))
        segments = [segment_row(segment, name) for segment in await collector.collect()]
        await session.release()
        counts = [*collector.counts.items(), ("restarts", session.restarts)]
        rows[episode.problem] = {"segments": segments, "counts": counts}

    play_all(play, problems, {}, {}, temperature=0, seed=0, tools={ENVIRONMENT: pool})
    return [rows[problem] for problem in problems]
