"""Which jobs share a process, and what each process waits for.

On a cluster a process costs a wait in the queue and the start of an engine. Its jobs keep their own
keys and entries, and only those that have to run are batched, so none is recomputed for another.
"""

import math
from collections.abc import Collection, Hashable, Iterator
from functools import cached_property
from itertools import pairwise

from cotrain.pipeline.plan import Plan, Snapshot


def batches(plan: Plan, due: Collection[str]) -> dict[str, list[str]]:
    """Group the evaluation jobs among `due`. Each batch comes under the key of its last job."""
    occasions: dict[str, Hashable] = {}
    for snapshot in sorted(plan.snapshots, key=lambda snapshot: snapshot.round):
        occasion = _occasion(snapshot, plan)
        for key in _evaluation(snapshot):
            occasions.setdefault(key, (plan.jobs[key].rule, occasion))
    groups: dict[Hashable, list[str]] = {}
    for key in plan.jobs:
        if key in due and key in occasions:
            groups.setdefault(occasions[key], []).append(key)
    return {keys[-1]: keys for keys in groups.values() if len(keys) > 1}


def _occasion(snapshot: Snapshot, plan: Plan) -> Hashable:
    """Name what a batch has in common: a few rounds of a run, or the weights of round 0."""
    if snapshot.round > 0:
        return (
            snapshot.arm,
            snapshot.seed,
            math.ceil(snapshot.round / plan.compute.evaluation_rounds),
        )
    # Training waits for round 0, so a fault in one method's own code must not stop the others'.
    ways = (
        str(plan.jobs[ref.name].settings.get("dialogue")) for ref in snapshot.generations.values()
    )
    return frozenset(map(snapshot.weights, snapshot.roles)), frozenset(ways)


def _evaluation(snapshot: Snapshot) -> Iterator[str]:
    for refs in (snapshot.generations, snapshot.scores, snapshot.critiques):
        yield from (ref.name for ref in refs.values())


class JobGraph:
    """The graph that Snakemake sees, whose nodes are batches and single jobs."""

    def __init__(self, plan: Plan, due: Collection[str] = ()) -> None:
        """Take the plan with its batches. `due` has the jobs that this run has to compute."""
        self._plan, self._due = plan, due
        self._nodes = {key: last for last, keys in plan.batches.items() for key in keys}

    def nodes(self, keys: Collection[str]) -> list[str]:
        return list(dict.fromkeys(self._nodes.get(key, key) for key in keys))

    def waits_for(self, node: str) -> list[str]:
        """Return a node's inputs, less those of its inputs, since edges slow Snakemake down."""
        plan = self._plan
        read = {key for job in plan.batch(node) for key in plan.inputs(job.key)}
        implied = {key for own in read for key in plan.jobs[own].inputs}
        return self.nodes(sorted(read - implied | self._baselines.get(node, set())))

    @cached_property
    def _baselines(self) -> dict[str, set[str]]:
        """Return, for each run's first round, the evaluation of its start that is still to come."""
        found: dict[str, set[str]] = {}
        for start, after in pairwise(self._plan.snapshots):
            if after.round == 1 and after.training and after.training.name in self._due:
                refs = *start.generations.values(), *start.scores.values()
                own = (ref.name for ref in refs if ref.name in self._due)
                found.setdefault(after.training.name, set()).update(own)
        return found
