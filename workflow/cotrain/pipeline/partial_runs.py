"""A run of some arms or seeds leaves the study's other finished ones in its tables."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from cotrain.config.load import load_study
from cotrain.errors import UserError
from cotrain.pipeline.history import plans_in_view, started_plans
from cotrain.pipeline.keys import Ref, find
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.planner import make_plan
from cotrain.pipeline.reconcile import changed_since, outdated

_SELECTING = ("seeds", "only_arms")


def with_finished_runs(plan: Plan, files: Sequence[Path], overrides: Mapping[str, Any]) -> Plan:
    """Add the arms and seeds that the overrides left out, if they need no further work.

    Arms are compared on the same seeds, so an arm or seed is added only if it is finished for all.
    """
    others = {key: value for key, value in overrides.items() if key not in _SELECTING}
    if len(others) == len(overrides) or not started_plans(plan.folder):
        return plan
    chosen = load_study(files, overrides)
    with suppress(UserError):  # an arm may have been left out because it cannot be planned
        study = load_study(files, others)
        earlier = [s.seed for old in plans_in_view(plan) for s in old.snapshots]
        known = list(dict.fromkeys([*study.seeds, *sorted(earlier)]))
        arms = list(dict.fromkeys(snapshot.arm for snapshot in plan.snapshots))
        wanted = study.only_arms and [*study.only_arms, *arms]
        seeds = known if "seeds" in overrides else chosen.seeds
        whole = make_plan(study.model_copy(update={"seeds": seeds, "only_arms": wanted}), files)
        unfinished = _unfinished(whole)
        seeds = [
            s for s in seeds if s in chosen.seeds or unfinished.isdisjoint((a, s) for a in arms)
        ]
        added = {s.arm for s in whole.snapshots} - {arm for arm, s in unfinished if s in seeds}
        if not (added <= set(arms) and set(seeds) == set(chosen.seeds)):
            wider = {"seeds": seeds, "only_arms": sorted(added.union(arms))}
            return make_plan(study.model_copy(update=wider), files)
    return plan


def _unfinished(plan: Plan) -> set[tuple[str, int]]:
    plan.redo = changed_since(plan)
    pending = outdated(plan)
    return {
        (snapshot.arm, snapshot.seed)
        for snapshot in plan.snapshots
        if any(ref.name in pending for ref in find(Ref, snapshot))
    }
