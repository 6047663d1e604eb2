"""Read or generate problems, and fix their splits."""

import logging

from cotrain.config.data import ARITHMETIC, Source
from cotrain.core.problem import Problem
from cotrain.data.parquet import write_problems
from cotrain.data.sources import read_source
from cotrain.data.splits import held_out, make_splits
from cotrain.pipeline.specs import DataSpec
from cotrain.stages.context import Context
from cotrain.store.atomic import write_json
from cotrain.tasks.arithmetic import ArithmeticTask

log = logging.getLogger(__name__)


def run(spec: DataSpec, context: Context) -> None:
    settings, given = spec.settings, _read(spec, context)
    if spec.training:
        test, counts = held_out(given, context.problems(spec.training), settings.seed)
        splits = {"test": test}
    else:
        splits, counts = make_splits(
            given,
            validation_size=settings.validation_size,
            test_size=settings.test_size,
            seed=settings.seed,
        )
    for split, problems in splits.items():
        write_problems(context.output(f"{split}.parquet"), problems)
    write_json(context.output("counts.json"), counts)
    log.info(", ".join(f"{name} {count}" for name, count in counts.items()))


def _read(spec: DataSpec, context: Context) -> dict[str, list[Problem]]:
    settings = spec.settings
    if settings.source == ARITHMETIC:
        return {"train": ArithmeticTask(settings.arithmetic).problems(settings.seed)}
    downloads = context.plan.store / "downloads"
    files = {
        name: read_source(
            Source(source=str(context.plan.path(file)), columns=settings.columns), downloads
        )["train"]
        for name, file in spec.files.items()
    }
    if "source" in files:
        return {"train": files.pop("source")} | files
    given = read_source(settings, downloads)
    if files and list(given) == ["test"]:  # its only split is the pool, and must not be replaced
        given = {"train": given["test"]}
    return given | files
