"""Send a study's new points to its trackers, now and then, until standard input is closed."""

import select
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from cotrain.core.credit import group_by
from cotrain.pipeline.history import read_plan
from cotrain.pipeline.plan import Plan, Snapshot
from cotrain.pipeline.reconcile import outdated
from cotrain.store.digests import digest_of
from cotrain.store.formats import read_versioned, write_versioned
from cotrain.store.lock import exclusive
from cotrain.tracking.points import new_points, sources_of
from cotrain.tracking.trackers import Run, TensorBoard, Tracker, WeightsAndBiases

SECONDS_BETWEEN_LOOKS = 30


def follow(plan: Plan) -> None:
    trackers: dict[str, Tracker] = {}
    if plan.tracking.tensorboard:
        trackers["tensorboard"] = TensorBoard(plan.folder)
    if plan.tracking.wandb:
        trackers["wandb"] = WeightsAndBiases(plan.folder, plan.tracking.wandb)
    faults: set[str] = set()
    wait, has_ended = 0, False
    while not has_ended:
        has_ended = bool(select.select([sys.stdin], [], [], wait)[0])
        wait = SECONDS_BETWEEN_LOOKS
        for name, tracker in trackers.items():
            try:
                catch_up(plan, tracker)
            except Exception as error:  # an outage must not end this, nor the other tracker
                if (fault := f"tracking.{name}: {error}") not in faults:
                    print(f"warning: {fault}; its points are sent later", file=sys.stderr)
                faults.add(fault)
    for tracker in trackers.values():
        tracker.close()


def catch_up(plan: Plan, tracker: Tracker) -> None:
    pending = outdated(plan)
    for snapshots in group_by(plan.snapshots, lambda snapshot: (snapshot.arm, snapshot.seed)):
        with suppress(FileNotFoundError):  # a round has just ended, and joined its steps' files
            _catch_up_run(plan, snapshots, pending, tracker)


def _catch_up_run(
    plan: Plan, snapshots: Sequence[Snapshot], pending: Collection[str], tracker: Tracker
) -> None:
    first, sources = _run(plan, snapshots), sources_of(plan, snapshots, pending)
    with exclusive(plan.store / "locks" / f"{first.id}.lock"):
        # A tracker cannot take a point back, so results that replace others get a new run.
        for number in count():
            run = replace(first, id=digest_of([first.id, number])[:20]) if number else first
            file = tracker.folder(run) / "sent.json"
            notes = read_versioned(file, "sent points") if file.exists() else {}
            sent, shown = set(notes.get("points", ())), notes.get("sources", {})
            if all(sources.get(place, source) == source for place, source in shown.items()):
                break
        if points := list(new_points(plan, snapshots, pending, sent)):
            tracker.send(run, points)
        finished = shown | {place: source for place, source in sources.items() if source}
        if points or (sent and finished != shown):
            ids = sorted(sent | {point.id for point in points})
            write_versioned(file, "sent points", {"points": ids, "sources": finished})


def _run(plan: Plan, snapshots: Sequence[Snapshot]) -> Run:
    start = snapshots[0]
    first = next((plan.jobs[s.training.name] for s in snapshots if s.training), None)
    origin = first.key if first else start.model_dump(mode="json", include={"policies"})
    shown = ("method", "options", "train", "policies")
    settings = {name: first.settings[name] for name in shown} if first else {}
    identity = digest_of([plan.study, start.arm, start.seed, start.options, origin])[:20]
    return Run(identity, plan.study, start.arm, start.seed, settings)


if __name__ == "__main__":
    follow(read_plan(Path(sys.argv[1])))
