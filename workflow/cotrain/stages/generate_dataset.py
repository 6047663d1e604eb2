"""Generate a data set: play each training problem, in shards, and keep the rows that suit."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cotrain.core.play import Tool, play_all
from cotrain.core.problem import Problem
from cotrain.core.turns import Sampler
from cotrain.pipeline.keys import Spec
from cotrain.runtime.context import Context
from cotrain.runtime.critiques import critiques
from cotrain.runtime.datasets import Generation, declared
from cotrain.runtime.shards import in_shards
from cotrain.runtime.trajectories import trajectories
from cotrain.store.atomic import write_json
from cotrain.store.parquet import Row, read_rows

KINDS: dict[str, Callable[[Any, Context], Generation]] = {
    "collect_trajectories": trajectories,
    "write_critiques": critiques,
    "generate_dataset": declared,
}

log = logging.getLogger(__name__)


def run(spec: Spec, context: Context) -> None:
    job, plan = KINDS[spec.rule](spec, context), context.plan
    weights = {name: plan.weights(ref) for name, ref in job.weights.items()}

    def write(tools: Mapping[str, Tool], local: Mapping[str, Sampler]) -> None:
        def rows(problems: Sequence[Problem]) -> list[Row]:
            samplers = {**local, **job.endpoints}
            sampling: dict[str, Any] = {"temperature": job.temperature, "seed": job.seed}
            played = play_all(job.play, problems, job.roles, samplers, tools=tools, **sampling)
            return [row for own in played for row in own]

        shards = in_shards(context, job.problems, rows, job.schema) if job.problems else []
        counts = job.finish([row for shard in shards for row in read_rows(shard)])
        write_json(context.output("counts.json"), counts)
        log.info(", ".join(f"{name} {count}" for name, count in counts.items()))

    context.models.run(write, weights, job.toolbox)
