"""Kill studies at random moments, and check that each ends bit-identical to an undisturbed run.

Each study also meets a full disk, a truncated checkpoint and state, and a job started twice.
The seed fixes which jobs are hit; where in them a kill lands also depends on the machine.
"""

import os

# Before the libraries load. One thread makes forking safe, and results repeatable.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}

import argparse
import random
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import pandas as pd
from faults_processes import Fork, import_libraries
from faults_studies import FAMILIES, save_encoder
from faults_trial import Trial

from cotrain.pipeline.plan import STAGES


def spread_kills(trials: Sequence[Trial], count: int, chance: random.Random) -> None:
    """Every rule takes its turn, and so does every arm's training."""
    groups = defaultdict(list)
    for trial in trials:
        arms = {s.training.name: s.arm for s in trial.plan.snapshots if s.training}
        for job in trial.jobs:
            groups[job.rule, arms.get(job.key)].append((trial, job))
    for group in islice(cycle(chance.sample(list(groups.values()), len(groups))), count):
        trial, job = chance.choice(group)
        trial.faults[job.key].append(Trial.kill)


def add_other_faults(trial: Trial, chance: random.Random) -> None:
    """A job's faults come from the end of its list, and those that finish it must come last."""
    rounds = [job for job in trial.jobs if job.rule == "train_round"]
    damaged, doubled = chance.sample(rounds, 2)
    trial.faults[damaged.key].insert(0, Trial.truncate_checkpoint)
    trial.faults[doubled.key].insert(0, Trial.run_twice)
    trial.faults[chance.choice(rounds).key].append(Trial.fill_disk)
    later = chance.choice([job for job in rounds if job.continues])
    trial.faults[later.key].append(Trial.truncate_state)


def report(trials: Sequence[Trial]) -> None:
    kills = pd.DataFrame({trial.family: dict(trial.kills) for trial in trials}).fillna(0)
    kills.loc["all"] = kills.sum()
    print(kills.assign(all=kills.sum(axis=1)).astype(int).to_string(), end="\n\n")
    for event, count in sorted(sum((trial.events for trial in trials), Counter[str]()).items()):
        print(f"{count:4} {event}")
    print(f"{sum(len(trial.jobs) for trial in trials):4} entries compared")
    print(f"{sum(os.times()[:4]) / 60:4.1f} CPU minutes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=47, help="of single jobs")
    parser.add_argument("--snakemake-kills", type=int, default=3, choices=range(4))
    parser.add_argument("--families", nargs="+", choices=list(FAMILIES), default=list(FAMILIES))
    parser.add_argument("--through", choices=list(STAGES)[2:], default="report", help="a target")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    chance = random.Random(arguments.seed)
    stages = list(STAGES)[: list(STAGES).index(arguments.through) + 1]
    rules = {str(rule) for stage in stages for rule in STAGES[stage]}
    import_libraries()
    with tempfile.TemporaryDirectory() as scratch:
        if "search" in arguments.families:  # in a fork, since this process must never compute
            Fork(partial(save_encoder, Path(scratch, "search", "encoder"))).finish()
        trials = [
            Trial(family, Path(scratch, family), random.Random(chance.random()), rules)
            for family in arguments.families
        ]
        spread_kills(trials, arguments.kills, chance)
        differing = []
        for trial in trials:
            add_other_faults(trial, chance)
        for trial in trials:
            print(f"{trial.family}: {len(trial.jobs)} jobs", file=sys.stderr, flush=True)
            differing += trial.run()
        if arguments.snakemake_kills:
            differing += trials[0].kill_snakemake(arguments.snakemake_kills)
        report(trials)
    if differing:
        sys.exit("these differ from the undisturbed run:\n" + "\n".join(differing))
    print("all are bit-identical to the undisturbed run")


if __name__ == "__main__":
    main()
