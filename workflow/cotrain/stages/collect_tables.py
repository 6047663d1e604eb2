"""Gather a study's results into the tables that the notebooks, and users, read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import pandas as pd
import pyarrow as pa

from cotrain.data.spreadsheet import as_text
from cotrain.evaluation.alarms import alarms, has_trends
from cotrain.evaluation.claims import claim_table, verdicts
from cotrain.evaluation.crossplay import Meeting, crossplay_table
from cotrain.evaluation.doubts import doubts
from cotrain.evaluation.findings import Findings
from cotrain.evaluation.learning import Run, unlearned, without
from cotrain.evaluation.pairs import PAIR
from cotrain.evaluation.responses import ANSWERS
from cotrain.evaluation.runs import run_table
from cotrain.evaluation.scores import Metric, problem_rows, total_rows
from cotrain.evaluation.skill import skill_table
from cotrain.evaluation.summary import mean_costs
from cotrain.evaluation.tables import (
    ON_START,
    Measured,
    Spending,
    best_against_majority,
    compare,
    comparison_table,
    of_equal_rewards,
    results,
)
from cotrain.pipeline.keys import WeightsRef
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.reward_specs import meanings_of
from cotrain.pipeline.specs import (
    GenerateSpec,
    Measurement,
    Place,
    RoundSpec,
    ScoreSpec,
    TablesSpec,
)
from cotrain.runtime.context import Context
from cotrain.runtime.judged_tables import audit_metrics, cell_metrics, hearing_metrics
from cotrain.stages.score_turns import WITHIN_SUBSETS
from cotrain.store.atomic import atomic, read_json
from cotrain.store.digests import digest_of
from cotrain.store.formats import TABLES_RECORD, write_versioned
from cotrain.store.parquet import read_table, write_table

TRANSCRIPT_PROBLEMS = 20
PLACE = ["arm", "seed", "round", "dataset", "split"]
METRIC_COLUMNS = [
    "arm", "seed", "round", "step", "generated_tokens",
    "dataset", "split", "role", "metric", "value", "n",
]  # fmt: skip
TRAINING_COLUMNS = ["arm", "seed", "round", "step", "role", "metric", "value"]
COST_COLUMNS = ["arm", "seed", "round", "step", "generated_tokens", "flops"]


def run(spec: TablesSpec, context: Context) -> None:
    plan, measurements = context.plan, spec.measurements
    meetings = {
        Meeting(run.arm, run.seed, run.dataset, judge.round, solver.round): cell_metrics(
            plan, solver.scores, critiques, spec.crossplay_problems
        )
        for run in spec.crossplay
        for judge, solver, critiques in run.cells()
    }
    further: list[tuple[Place, list[Metric]]] = [
        *_on_start(meetings),
        *((audit, list(audit_metrics(plan, audit))) for audit in spec.audits),
        *((hearing, hearing_metrics(plan, hearing)) for hearing in spec.hearings),
    ]
    totals = [_read(plan, m, "metrics.parquet") for m in measurements]
    totals += [_placed(pd.DataFrame(total_rows(found)), place) for place, found in further]
    parts = [part for m in measurements for part in _problem_scores(plan, m)]
    parts += [_placed(pd.DataFrame(problem_rows(found)), place) for place, found in further]
    scores, positions = pd.concat(parts), _positions(plan, measurements)

    metrics = pd.concat(totals).merge(positions, how="left")[METRIC_COLUMNS]
    spending = _spending(positions)
    training, starts = _training(plan, measurements), _starts(plan, measurements)
    # Without a round, only SFT can tell an arm's seeds apart.
    unseeded = [
        arm
        for arm, start in starts.items()
        if len(spending["steps"][arm]) == 1
        and all(len(set(weights)) == 1 for weights in start.values())
    ]
    warnings = alarms(metrics, training, _runs(plan, measurements, starts))
    untrained = unlearned(warnings, metrics.seed.nunique())
    compared = without(compare(scores, spending, unseeded), untrained)
    compared = of_equal_rewards(compared, _reward_meanings(plan, measurements))
    differences, claims = comparison_table(compared), claim_table(spec.claims, compared)
    runs = run_table(scores, positions)
    selection, trends = best_against_majority(scores), has_trends(training)
    findings = Findings(
        *(metrics, differences, warnings, selection, trends, unseeded, starts),
        claims=list(verdicts(spec.claims, claims)),
        runs=runs,
        description=spec.description,
        doubts=[doubt.text for doubt in doubts(metrics)],
        test_questions=_test_questions(plan, measurements),
        worlds=len(
            {job.settings.get("world") for job in plan.jobs.values() if job.rule == "pretrain"}
        ),
    )
    tables = {
        "findings": findings.table(),
        "metrics": metrics,
        "results": results(scores, unseeded),
        "comparisons": differences,
        "claims": claims,
        "runs": runs,
        "costs": positions[COST_COLUMNS],
        "arms": _arms(plan, measurements),
        "warnings": warnings,
        "crossplay": crossplay_table(meetings),
        "calibration": pd.concat(_read(plan, m, "calibration.parquet") for m in measurements),
        "skill": skill_table(metrics),
        "training": training,
        "sweeps": pd.DataFrame(spec.sweeps, columns=["arm", "sweep", "setting", "level"]),
        "models": _models(plan, measurements),
        "data": _preparation(plan, spec),
    }
    for name, table in tables.items():
        with atomic(context.output(f"{name}.csv")) as scratch:
            _for_spreadsheets(table).to_csv(scratch, index=False)
    transcripts = pa.Table.from_pandas(_transcripts(plan, measurements), preserve_index=False)
    write_table(context.output("transcripts.parquet"), transcripts)
    write_versioned(context.output(TABLES_RECORD), "tables", {})


def _for_spreadsheets(table: pd.DataFrame) -> pd.DataFrame:
    def one_row(cell: object) -> object:
        # Before Python 3.13 a lone CR is written without quotes, and would begin a new row.
        return as_text(cell.replace("\r", "\n")) if isinstance(cell, str) else cell

    texts = table.select_dtypes(exclude="number")
    # As objects, or a column of counts and shares would turn its counts into floats.
    return table.assign(
        **{name: pd.array([*map(one_row, texts[name])], dtype=object) for name in texts}
    )


def _read(plan: Plan, measurement: Measurement, file: str) -> pd.DataFrame:
    return _placed(read_table(plan.path(measurement.scores / file)).to_pandas(), measurement)


def _problem_scores(plan: Plan, measurement: Measurement) -> Iterator[pd.DataFrame]:
    whole = _read(plan, measurement, "per_problem.parquet")
    if plan.path(measurement.scores / WITHIN_SUBSETS).exists():
        yield whole.assign(dataset=measurement.dataset)
        yield _read(plan, measurement, WITHIN_SUBSETS)
    else:  # there are no subsets, or an earlier cotrain has put their rows into the same file
        yield whole


def _starts(
    plan: Plan, measurements: Sequence[Measurement]
) -> dict[str, dict[str, list[WeightsRef]]]:
    """Return each seed's weights at round 0, by arm and examined role."""
    starts: dict[str, dict[str, list[WeightsRef]]] = {}
    for first in (m for m in measurements if m.round == 0 and m.split == "validation"):
        spec = GenerateSpec.model_validate(plan.jobs[first.generations.name].settings)
        for role, weights in spec.weights.items():
            starts.setdefault(first.arm, {}).setdefault(role, []).append(weights)
    return starts


def _reward_meanings(plan: Plan, measurements: Sequence[Measurement]) -> dict[Measured, object]:
    return {
        (arm, role, metric): meaning
        for arm, job in {
            m.arm: plan.jobs[m.scores.name] for m in measurements if m.split == "validation"
        }.items()
        for role, own in ScoreSpec.model_validate(job.settings).rewards.items()
        for metric, meaning in meanings_of(own).items()
    }


def _runs(
    plan: Plan, measurements: Sequence[Measurement], examined: Mapping[str, Iterable[str]]
) -> list[Run]:
    runs = []
    for (arm, seed), entry in {(m.arm, m.seed): m.training for m in measurements}.items():
        if entry:
            spec = RoundSpec.model_validate(plan.jobs[entry.name].settings)
            bound = {name: role.policy for name, role in spec.roles.items()}
            phases = [*spec.train.warmup, *spec.train.cycle] if spec.train.cycle else []
            active = {bound[role] for role in [r for p in phases for r in p.learn] or bound}
            learning = {
                r: p for r, p in bound.items() if p in active and not spec.policies[p].frozen
            }
            runs.append(Run(arm, seed, learning, list(examined[arm])))
    return runs


def _test_questions(plan: Plan, measurements: Sequence[Measurement]) -> dict[str, str]:
    """Return the arms that trained on the questions of a test set, each with that set."""
    rounds = {m.arm: plan.jobs[m.training.name] for m in measurements if m.training}
    names = {arm: RoundSpec.model_validate(j.settings).train.questions for arm, j in rounds.items()}
    main = measurements[0].dataset
    return {arm: main if name == "test" else name for arm, name in names.items() if name != "train"}


def _placed(table: pd.DataFrame, place: Place) -> pd.DataFrame:
    """Add the columns of a place. A part of a mixed data set gets the name `whole/part`."""
    placed = table.assign(**place.model_dump(include=set(PLACE)))[[*PLACE, *table.columns]]
    if "subset" in placed:
        placed["dataset"] += ("/" + placed.pop("subset")).replace("/", "")
    return placed


def _positions(plan: Plan, measurements: Sequence[Measurement]) -> pd.DataFrame:
    rounds = {(m.arm, m.seed, m.round): m.training for m in measurements}
    start = {"step": 0, "generated_tokens": 0, "flops": 0}
    return pd.DataFrame(
        {"arm": arm, "seed": seed, "round": number}
        | (read_json(plan.path(entry / "counts.json")) if entry else start)
        for (arm, seed, number), entry in rounds.items()
    ).astype({"flops": float})


def _spending(positions: pd.DataFrame) -> Spending:
    """Return each arm's mean costs after each round."""
    columns = {"steps": "step", "tokens": "generated_tokens", "compute": "flops"}
    by_arm = mean_costs(positions).groupby("arm", sort=False)
    return {basis: by_arm[column].agg(list).to_dict() for basis, column in columns.items()}


def _on_start(meetings: dict[Meeting, list[Metric]]) -> Iterator[tuple[Place, list[Metric]]]:
    """Round 0's responses never change, so on them an evaluator's own progress shows."""
    for meeting, metrics in meetings.items():
        for metric in metrics:
            if meeting.generator_round == 0 and metric.metric == "balanced_accuracy":
                arm, seed, dataset, number, _ = meeting
                place = Place(arm=arm, seed=seed, round=number, dataset=dataset, split="validation")
                yield place, [metric.named(ON_START)]


def _arms(plan: Plan, measurements: Sequence[Measurement]) -> pd.DataFrame:
    """Name each trained arm's method, and digest all that sets the scale of its rewards."""
    rows = []
    for arm, entry in {m.arm: m.training for m in measurements if m.training}.items():
        spec = RoundSpec.model_validate(plan.jobs[entry.name].settings)
        method = spec.method if isinstance(spec.method, str) else spec.method.name
        scale = [spec.keyed().get(name) for name in ("method", "options", "rewards")]
        rows.append((arm, method, digest_of(scale)[:8]))
    return pd.DataFrame(rows, columns=["arm", "method", "rewards"])


def _training(plan: Plan, measurements: Sequence[Measurement]) -> pd.DataFrame:
    rounds = {(m.arm, m.seed, m.round): m.training for m in measurements if m.training}
    steps = [
        read_table(plan.path(entry / "steps.parquet"))
        .to_pandas()
        .assign(arm=arm, seed=seed, round=number)
        for (arm, seed, number), entry in rounds.items()
    ]
    return pd.concat(steps)[TRAINING_COLUMNS] if steps else pd.DataFrame(columns=TRAINING_COLUMNS)


def _models(plan: Plan, measurements: Sequence[Measurement]) -> pd.DataFrame:
    rows = [
        (arm, role, parameters)
        for arm, entry in {
            m.arm: m.generations for m in measurements if m.split == "validation"
        }.items()
        for role, parameters in read_json(plan.path(entry / "parameters.json")).items()
    ]
    return pd.DataFrame(rows, columns=["arm", "role", "parameters"])


def _preparation(plan: Plan, spec: TablesSpec) -> pd.DataFrame:
    rows = [
        (label, entry.name, name, value)
        for label, entry in spec.preparation
        for name, value in read_json(plan.path(entry / "counts.json")).items()
    ]
    return pd.DataFrame(rows, columns=["job", "key", "count", "value"], dtype=object)


def _transcripts(plan: Plan, measurements: Sequence[Measurement]) -> pd.DataFrame:
    """Collect the first validation problems' responses of every arm and round, for one seed."""
    parts = []
    for measurement in measurements:
        if measurement.split == "validation" and measurement.seed == measurements[0].seed:
            responses = _read(plan, measurement, "responses.parquet")
            shown = responses.problem_id.isin(responses.problem_id.unique()[:TRANSCRIPT_PROBLEMS])
            first = responses.kind.isin([*ANSWERS, PAIR]) & (responses["index"] == 0)
            parts.append(responses[shown & first])
    table = pd.concat(parts)
    return table.astype({"verdict": "boolean", "belief": float}) if "verdict" in table else table
