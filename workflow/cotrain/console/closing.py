"""What a run ends with: its results and claims, or why it failed and how to go on."""

import os
from collections.abc import Iterator, Mapping, Sequence
from textwrap import fill

from cotrain.console.following import Follower
from cotrain.console.runs import Standings, job_lines, run_lines
from cotrain.console.text import columns, printable
from cotrain.pipeline.plan import Plan

WIDTH = 100
MOST_FAILURES = 3  # that are described; seeds tend to fail alike
MOST_WARNINGS = 6
MOST_COMPARISONS = 3  # that stand in for claims; the report has all
UNEXPLAINED = (
    "Its log names no cause. Unless one is printed above, it was killed, perhaps for memory."
)


def after_success(plan: Plan, jobs: Standings) -> Iterator[str]:
    """Yield the results if the tables are up to date, and else how far each run has come."""
    done = {standing.job.rule for standing in jobs.values() if standing.state == "done"}
    if "collect_tables" not in done:
        yield from ["", *run_lines(plan, jobs), "", "The targets `evaluate` and `all` go on."]
        return
    yield from map(printable, _results(plan))
    if "render_report" in done:
        yield f"\nThe report is {os.path.relpath(plan.folder / 'report' / 'index.html')}"
    else:
        yield f"\nThe tables are in {os.path.relpath(plan.folder / 'tables')}"


def after_failure(
    follower: Follower, jobs: Standings, failed: Mapping[str, str], errors: Sequence[str]
) -> Iterator[str]:
    """Yield the causes. `failed` has the executor's word by batch, and `errors` Snakemake's."""
    yield from map(printable, errors)
    for batch, message in list(failed.items())[:MOST_FAILURES]:
        standings = [jobs[job.key] for job in follower.plan.batch(batch)]
        culprit = next((own for own in standings if own.state != "done"), standings[-1])
        has_logged = culprit.job.key in follower.have_logged
        if culprit.state == "failed" and (has_logged or culprit.entry.refusal.exists()):
            yield from job_lines(culprit)
        else:
            yield f"\nfailed: {culprit.job.rule} {culprit.job.label}"
            yield from [f"  log: {culprit.entry.log}"] * has_logged
            message = message or UNEXPLAINED
        yield from [printable(f"  {message}")] * bool(message)
    if len(failed) > MOST_FAILURES:
        yield f"\n{len(failed) - MOST_FAILURES} more jobs failed; `cotrain status` lists them."


def _results(plan: Plan) -> Iterator[str]:
    from cotrain.evaluation.reading import read  # pandas is slow to import
    from cotrain.evaluation.summary import CAUTIONS, headline_rows

    rows = headline_rows(read(plan.folder, "results"), read(plan.folder, "costs"))
    yield from ["", *columns(rows)] if rows[1:] else ()
    topics = dict(list(read(plan.folder, "findings").groupby("topic", sort=False).text))
    warnings = [text for name in (*CAUTIONS, "Warnings") for text in topics.get(name, ())]
    if len(warnings) > MOST_WARNINGS:
        warnings[MOST_WARNINGS:] = [
            f"The report has {len(warnings) - MOST_WARNINGS} more warnings."
        ]
    answer = list(topics.get("Between arms", topics.get("Against the start", [])))
    answer = topics.get("Claims", answer if len(answer) <= MOST_COMPARISONS else [])
    for texts in (list(topics["Scope"])[:1], warnings, topics.get("About", []), answer):
        if len(texts):
            yield from ["", *(fill(text, WIDTH, break_on_hyphens=False) for text in texts)]
