"""Gather a study's results into the tables that the notebooks, and users, read."""

import pandas as pd

from cotrain.evaluation.tables import comparisons, results
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.specs import Measurement, TablesSpec
from cotrain.stages.context import Context
from cotrain.store.atomic import atomic, read_json

TRANSCRIPT_PROBLEMS = 20
METRIC_COLUMNS = [
    "arm", "seed", "round", "step", "generated_tokens",
    "dataset", "split", "role", "metric", "value", "n",
]  # fmt: skip
TRAINING_COLUMNS = ["arm", "seed", "round", "step", "role", "metric", "value"]


def run(spec: TablesSpec, context: Context) -> None:
    plan, measurements = context.plan, spec.measurements
    metrics = [_read(plan, m, "metrics.parquet").assign(**_position(plan, m)) for m in measurements]
    scores = pd.concat(_read(plan, m, "per_problem.parquet") for m in measurements)
    tables = {
        "metrics": pd.concat(metrics)[METRIC_COLUMNS],
        "results": results(scores),
        "comparisons": comparisons(scores),
        "training": _training(plan, measurements),
        "data": _preparation(plan, spec),
    }
    for name, table in tables.items():
        with atomic(context.output(f"{name}.csv")) as scratch:
            table.to_csv(scratch, index=False)
    with atomic(context.output("transcripts.parquet")) as scratch:
        _transcripts(plan, measurements).to_parquet(scratch, index=False)


def _read(plan: Plan, measurement: Measurement, file: str) -> pd.DataFrame:
    place = measurement.model_dump(exclude={"scores", "training"})
    return pd.read_parquet(plan.path(measurement.scores / file)).assign(**place)


def _position(plan: Plan, measurement: Measurement) -> dict[str, int]:
    if measurement.training is None:
        return {"step": 0, "generated_tokens": 0}
    return read_json(plan.path(measurement.training / "counts.json"))


def _training(plan: Plan, measurements: list[Measurement]) -> pd.DataFrame:
    rounds = {(m.arm, m.seed, m.round): m.training for m in measurements if m.training}
    steps = [
        pd.read_parquet(plan.path(entry / "steps.parquet")).assign(arm=arm, seed=seed, round=number)
        for (arm, seed, number), entry in rounds.items()
    ]
    return pd.concat(steps)[TRAINING_COLUMNS] if steps else pd.DataFrame(columns=TRAINING_COLUMNS)


def _preparation(plan: Plan, spec: TablesSpec) -> pd.DataFrame:
    rows = [
        (label, entry.name, name, value)
        for label, entry in spec.preparation
        for name, value in read_json(plan.path(entry / "counts.json")).items()
    ]
    return pd.DataFrame(rows, columns=["job", "key", "count", "value"], dtype=object)


def _transcripts(plan: Plan, measurements: list[Measurement]) -> pd.DataFrame:
    """The first validation problems, so the same ones in every arm and round, for one seed."""
    parts = []
    for measurement in measurements:
        if measurement.split == "validation" and measurement.seed == measurements[0].seed:
            responses = _read(plan, measurement, "responses.parquet")
            shown = responses.problem_id.isin(responses.problem_id.unique()[:TRANSCRIPT_PROBLEMS])
            parts.append(responses[shown & (responses.kind != "probe") & (responses["index"] == 0)])
    return pd.concat(parts).astype({"verdict": "boolean"})
