"""Play an environment's expert and worse imitations of it, or read a user's own trajectories."""

from collections import Counter

import pyarrow as pa

from cotrain.core.play import Episode
from cotrain.core.seeds import rng
from cotrain.environments.session import Session
from cotrain.environments.trajectories import Collector
from cotrain.errors import UserError
from cotrain.pipeline.environment_specs import CollectSpec
from cotrain.pipeline.specs import Toolbox
from cotrain.runtime.context import Context
from cotrain.runtime.datasets import Counts, Generation
from cotrain.store.parquet import Row, write_rows
from cotrain.tasks.agents.expert_files import read_expert_file
from cotrain.tasks.agents.stored import FILE, SCHEMA, segment_row

_SHARD = pa.schema(
    {"segments": pa.list_(pa.struct(SCHEMA)), "counts": pa.map_(pa.string(), pa.int64())}
)


def trajectories(spec: CollectSpec, context: Context) -> Generation:
    given = [
        segment_row(segment)
        for level in ("high", "low")
        if level in spec.files
        for segment in read_expert_file(context.plan.path(spec.files[level]), level, spec.encoding)
    ]
    problems = context.problems(spec.data / "train.parquet") if spec.environment else []
    problems = problems[: spec.settings.variations]

    async def play(episode: Episode) -> list[Row]:
        name = episode.problem.question
        session = Session(name, episode.use)
        collector = Collector(session, name, spec.settings, rng("trajectories", name))
        async with episode.places:
            segments = [segment_row(segment, name) for segment in await collector.collect()]
            await session.release()
        counts = [*collector.counts.items(), ("restarts", session.restarts)]
        return [{"segments": segments, "counts": counts}]

    def finish(variations: list[Row]) -> Counts:
        rows, counts = list(given), Counter[str]()
        for variation in variations:
            rows += variation["segments"]
            counts.update(dict(variation["counts"]))
        if problems and not counts["expert_episodes"]:
            raise UserError(
                f"the expert's actions won none of {len(problems)} variations when replayed"
            )
        counts.update(f"{row['level']}_segments" for row in rows)
        write_rows(context.output(FILE), rows, SCHEMA)
        return dict(sorted(counts.items()))

    toolbox = Toolbox(search=None, environment=spec.environment)
    return Generation(problems, play, _SHARD, finish, toolbox=toolbox)
