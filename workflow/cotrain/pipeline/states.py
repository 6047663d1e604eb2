"""How each job of a plan stands, by what its entry shows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from cotrain.pipeline.plan import Job, Plan
from cotrain.pipeline.reconcile import outdated
from cotrain.pipeline.specs import RoundSpec
from cotrain.progress import Reading, last_reading
from cotrain.store.entry import FAILED, Entry
from cotrain.store.lock import is_held

State = Literal["done", "running", "failed", "stopped", "waiting"]


@dataclass(frozen=True)
class Standing:
    job: Job
    entry: Entry
    state: State

    @cached_property
    def reading(self) -> Reading | None:
        return None if self.state == "waiting" else last_reading(self.entry.log_lines())

    @cached_property
    def steps(self) -> int:
        """Return how many steps a round takes, unless a budget ends it sooner."""
        return len(RoundSpec.model_validate(self.job.settings).steps)


def standings(plan: Plan) -> dict[str, Standing]:
    pending = outdated(plan)
    found = {}
    for key, job in plan.jobs.items():
        entry = plan.entry(key).attempt
        found[key] = Standing(job, entry, _state(entry, key in pending))
    return found


def _state(entry: Entry, is_pending: bool) -> State:
    if is_held(entry.lock):
        return "running"
    if not is_pending:
        return "done"
    if entry.record() or not entry.work.exists():
        return "waiting"
    last = next((line for line in reversed(entry.log_lines()) if line[:4].isdigit()), "")
    return "failed" if entry.refusal.exists() or last.endswith(f" {FAILED}") else "stopped"
