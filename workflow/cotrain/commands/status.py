"""Say where a study stands, also while it runs."""

from collections import Counter
from collections.abc import Iterator

from cotrain.console.runs import job_lines, run_lines
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.states import standings


def describe(plan: Plan) -> Iterator[str]:
    jobs = standings(plan)
    counts = Counter(standing.state for standing in jobs.values())
    others = "".join(f", {count} {state}" for state, count in counts.items() if state != "done")
    yield f"{plan.study}: {counts['done']} of {len(jobs)} jobs done{others}\n"
    yield from run_lines(plan, jobs)
    for standing in jobs.values():
        if standing.state in ("running", "stopped", "failed"):
            yield from job_lines(standing)
    if counts["done"] == len(jobs):
        yield f"\nThe report is {plan.folder / 'report' / 'index.html'}"
