"""Compare the arms of two studies on their test problems."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import pandas as pd

from cotrain.console.text import columns, printable
from cotrain.core.credit import group_by
from cotrain.core.rewards import is_reward
from cotrain.core.tags import EVALUATOR
from cotrain.data.spreadsheet import as_text
from cotrain.errors import UserError
from cotrain.evaluation.reading import read
from cotrain.evaluation.sheets import Sheet
from cotrain.evaluation.summary import CAUTIONS, TITLES, with_interval
from cotrain.evaluation.tables import sheets_of
from cotrain.pipeline.plan import Plan, Snapshot
from cotrain.pipeline.reconcile import outdated
from cotrain.pipeline.rerun import Selection
from cotrain.pipeline.reward_specs import meanings_of
from cotrain.pipeline.specs import ScoreSpec
from cotrain.runtime.context import Context
from cotrain.store.atomic import atomic
from cotrain.store.digests import digest_of
from cotrain.store.parquet import read_table

COLUMNS = [
    "arm", "baseline", "dataset", "metric", "delta", "low", "high",
    "paired", "problems", "seeds", "baseline_seeds",
]  # fmt: skip


@dataclass(frozen=True)
class Result:
    """One metric of an arm's last round on one test set, with problems named by content."""

    name: str
    dataset: str
    metric: str
    meaning: object  # what a reward computes
    sheet: Sheet
    seeds: int  # that differ in their weights


def compare(ours: Plan, theirs: Plan, arm: str | None, baseline: str | None) -> pd.DataFrame:
    """Set each arm of one study against each arm of the other, in each metric that they share."""
    rows = []
    for own, other in product(list(_results(ours, arm)), list(_results(theirs, baseline))):
        if (own.metric, own.meaning) != (other.metric, other.meaning):
            continue
        left, right = (set(result.sheet.scores.columns) for result in (own, other))
        if is_paired := left <= right or right <= left:
            interval, problems = own.sheet.minus_other_study(other.sheet), len(left & right)
        elif own.dataset == other.dataset:
            interval, problems = own.sheet.minus_unpaired(other.sheet), min(len(left), len(right))
        else:
            continue
        names = own.name, other.name, own.dataset, own.metric
        seeds = own.seeds, other.seeds
        rows.append((*names, *interval, str(is_paired).lower(), problems, *seeds))
    if not rows:
        raise UserError(
            f"{ours.study} and {theirs.study} share no metric on a test set with the same name or "
            "the same problems; give both one set under evaluation.datasets"
        )
    return pd.DataFrame(rows, columns=COLUMNS)


def described(table: pd.DataFrame) -> Iterator[str]:
    rows = [
        ["arm", "baseline", "test set", "metric", "difference (95% interval)", "problems", "seeds"]
    ]
    for r in table.itertuples():
        size = with_interval(r.metric, r.delta, r.low, r.high, "+")
        problems = f"{r.problems}, {'paired' if r.paired == 'true' else 'unpaired'}"
        rows.append([*r[1:5], size, problems, f"{r.seeds} and {r.baseline_seeds}"])
    yield from map(printable, columns(rows))
    yield "\nEach arm is at its last round, whatever that cost. Rates are in points."
    if 1 in {*table.seeds, *table.baseline_seeds}:
        yield "With one seed, an interval does not cover how that arm's training varies."


def cautions(plan: Plan) -> Iterator[str]:
    """Yield what the study's own findings say against taking its results at face value."""
    if (plan.folder / "tables" / "findings.csv").exists():
        findings = read(plan.folder, "findings")
        for text in findings.text[findings.topic.isin(CAUTIONS)]:
            yield printable(f"In {plan.study}: {text}")


def write_csv(table: pd.DataFrame, file: Path) -> None:
    if file.exists():
        raise UserError(f"{file} exists already; name a new file")
    with atomic(file) as scratch:
        table.assign(dataset=table.dataset.map(as_text)).to_csv(scratch, index=False)


def _results(plan: Plan, arm: str | None) -> Iterator[Result]:
    pending = outdated(plan)
    for own in group_by(Selection(arm=arm).snapshots(plan), lambda snapshot: snapshot.arm):
        last = own[-1]
        for name in (name for name in last.scores if name.endswith("-test")):
            ends = [s for s in own if s.round in (0, last.round) and name in s.scores]
            if pending & {snapshot.scores[name].name for snapshot in ends}:
                raise UserError(
                    f"{plan.study}: {last.arm} is not scored yet; run its target `evaluate` first"
                )
            yield from _on_set(plan, ends, name)


def _on_set(plan: Plan, ends: list[Snapshot], name: str) -> Iterator[Result]:
    last = ends[-1]
    key = last.scores[name].name
    spec = ScoreSpec.model_validate(plan.jobs[key].settings)
    # Ids such as row numbers say nothing across studies.
    contents, seen = {}, set()
    for problem in Context(plan, key).problems(spec.problems):
        content = digest_of([problem.messages, problem.question, problem.answers, problem.pair])
        while content in seen:  # a test set may hold a problem twice
            content = digest_of(content)
        contents[problem.id] = content
        seen.add(content)
    scores = pd.concat(
        read_table(plan.path(s.scores[name] / "per_problem.parquet"))
        .to_pandas()
        .assign(arm=s.arm, seed=s.seed, round=s.round)
        for s in ends
    )
    scores = scores[scores.metric.isin(TITLES) & (scores.role != EVALUATOR)]
    scores = scores.assign(problem_id=scores.problem_id.map(contents))
    seeds = len({str(s.policies) for s in ends if s.round == last.round})
    for (role, metric), rows in scores.groupby(["role", "metric"], sort=False):
        meaning = meanings_of(spec.rewards[role])["reward"] if is_reward(metric) else None
        if sheet := sheets_of(rows).get((last.arm, last.round)):
            dataset = name.removesuffix("-test")
            yield Result(f"{plan.study}/{last.arm}", dataset, metric, meaning, sheet, seeds)
