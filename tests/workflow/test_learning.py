"""The shipped studies do what the docs say."""

import os

import pandas as pd
import pytest

from cotrain.config.load import load_study
from cotrain.pipeline.planner import make_plan
from cotrain.selftest.runs import COMPARED_STEPS, LEAST_RISE
from launch import snakemake
from studies import ROOT, folders, run


def test_grpo_improves_a_model_that_was_taught_half_of_its_sums_wrong(tmp_path):
    study = ROOT / "workflow" / "cotrain" / "selftest" / "study.yaml"
    plan = make_plan(load_study([study], {"results_dir": str(tmp_path)}))
    run(plan)
    steps = pd.read_parquet(folders(plan, "train_round")[0] / "steps.parquet")
    rewards = steps.query("metric == 'reward'").value
    assert rewards.tail(COMPARED_STEPS).mean() > rewards.head(COMPARED_STEPS).mean() + LEAST_RISE


@pytest.mark.slow
def test_the_demo_learns(tmp_path):
    snakemake(tmp_path, "all", study=None)
    tables = tmp_path / "results" / "demo" / "tables"
    gains = pd.read_csv(tables / "comparisons.csv").query(
        "baseline == 'start' and split == 'test' and metric == 'sampled_accuracy'"
    )
    assert len(gains) == 4 and (gains.delta >= 0.15).all()
    judging = pd.read_csv(tables / "metrics.csv").query(
        "split == 'test' and metric == 'balanced_accuracy'"
    )
    assert len(judging) == 6 and (judging.value > 0.8).all()
    assert pd.read_csv(tables / "warnings.csv").empty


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
