"""The shipped studies do what the docs say."""

import os

import pandas as pd
import pytest

from cotrain.config.load import load_study
from cotrain.pipeline.planner import make_plan
from cotrain.selftest.runs import COMPARED_STEPS, LEAST_RISE
from launch import cotrain, snakemake
from studies import ROOT, folders, run


def test_grpo_improves_a_model_that_was_taught_half_of_its_sums_wrong(tmp_path):
    study = ROOT / "workflow" / "cotrain" / "selftest" / "study.yaml"
    plan = make_plan(load_study([study], {"results_dir": str(tmp_path)}))
    run(plan)
    steps = pd.read_parquet(folders(plan, "train_round")[0] / "steps.parquet")
    rewards = steps.query("metric == 'reward'").value
    assert rewards.tail(COMPARED_STEPS).mean() > rewards.head(COMPARED_STEPS).mean() + LEAST_RISE


@pytest.mark.slow
def test_the_demo_starts_low_and_ends_with_its_claim(tmp_path):
    ending = " ".join(cotrain(tmp_path, "run", "--cores", "2").split())
    assert "than grpo by at least 5 points on arithmetic at equal compute holds" in ending
    assert ending.endswith("The report is results/demo/report/index.html")
    tables = tmp_path / "results" / "demo" / "tables"
    runs = pd.read_csv(tables / "runs.csv").query("metric == 'accuracy'")
    assert (runs.start < 0.6).all() and runs.flops.between(3e11, 3.15e11).all()


@pytest.mark.slow
@pytest.mark.skipif("COTRAIN_DATA" not in os.environ, reason="COTRAIN_DATA is not set")
def test_a_pretrained_model_plays_on_real_data(tmp_path):
    shortened = {
        "policy.sft": {"steps": 30, "batch_size": 2},
        "arms.selfplay.policies.judge.sft": {"data": "generator", "steps": 30},
        "train": {"steps_per_round": 2, "problems_per_step": 1, "samples": 2},
        "evaluation": {"validation_problems": 4, "test_problems": 2, "probe_problems": 1},
        "evaluation.datasets.gsm8k.problems": 2,
    }
    overrides = ["rounds=1", "only_arms=selfplay", f"set={shortened}"]
    snakemake(tmp_path, "all", "--config", *overrides, study=ROOT / "config/cpu/svamp.yaml")
    tables = tmp_path / "results" / "svamp" / "tables"
    steps = pd.read_csv(tables / "training.csv")
    assert steps.query("metric == 'sampler_gap'").value.max() < 1e-4
    assert steps.query("metric == 'kl' and step == 1").value.max() < 1e-9
    assert set(pd.read_csv(tables / "metrics.csv").dataset) == {"svamp", "gsm8k"}
    assert pd.read_parquet(tables / "transcripts.parquet").text.str.contains("</answer>").any()
