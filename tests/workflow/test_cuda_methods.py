"""Every arm of the lab's studies, shrunk, trains and is evaluated on a GPU."""

import pandas as pd
import pytest
import torch

from cotrain.config.load import load_study
from cotrain.pipeline.planner import make_plan
from studies import ROOT, folders, run

SMALL = {
    "policy.lab.layers": 2,
    "policy.lab.width": 64,
    "policy.lab.max_steps": 400,
    "policy.lab.cooldown_steps": 0,
    "train.steps_per_round": 4,
    "evaluation.validation_problems": 16,
    "evaluation.test_problems": 16,
}
SUMS = {
    "data.arithmetic": {"problems": 400, "steps": 2, "modulus": 5},
    "data.validation_size": 32,
    "data.test_size": 32,
}
HOUSE = {"environment.trajectories.variations": 20, "policy.sft.steps": 20}
ARMS = {
    ("prime", "prime"): SUMS,
    ("cooper", "cooper"): SUMS | {"arms.cooper.policies.scorer.lab.max_steps": 100},
    ("spin", "spin"): SUMS,
    ("magrpo", "magrpo"): SUMS,
    ("ttrl", "ttrl"): SUMS,
    ("mae", "mae"): SUMS,
    ("teams", "debate"): SUMS,
    ("tango", "tango"): SUMS | {"arms.tango.options.warmup_steps": 1},
    ("search", "search-r1"): {},
    ("search", "arr"): {},
    ("search", "mars"): {},
    ("hierarchy", "multi2"): HOUSE | {"arms.multi2.options.critic_warmup": 1},
}


def shrunk_plan(results, study, arm):
    overrides = {"results_dir": str(results), "only_arms": [arm], "seeds": [0], "rounds": 2}
    overrides["set"] = SMALL | ARMS[study, arm]
    files = [ROOT / "config" / "lab" / f"{study}.yaml"]
    return make_plan(load_study(files, overrides), files)


@pytest.mark.parametrize(("study", "arm"), ARMS)
def test_a_shrunk_arm_can_be_planned_without_a_gpu(tmp_path, study, arm):
    jobs = shrunk_plan(tmp_path, study, arm).jobs.values()
    assert sum(job.rule == "train_round" for job in jobs) == 2


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU; see make test-gpu")
@pytest.mark.parametrize(("study", "arm"), ARMS)
def test_an_arm_trains_and_is_evaluated_on_cuda(tmp_path, study, arm):
    plan = shrunk_plan(tmp_path, study, arm)
    run(plan, through="evaluate")

    steps = pd.read_csv(plan.folder / "tables" / "training.csv")
    assert steps.query("metric == 'grad_norm'").value.max() > 0
    assert (steps.query("metric == 'sampler_gap'").value < 0.05).all()
    for rule in ("train_round", "generate_turns"):
        assert all(", cuda:0" in (f / "log.txt").read_text() for f in folders(plan, rule))
