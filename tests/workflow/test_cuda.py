"""The workflow on real GPUs. tests/ranks checks the same back ends more closely, on the CPU."""

import json

import pandas as pd
import pytest
import torch

from launch import snakemake

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU; see make test-gpu"),
]

TWO_POLICIES = {
    "roles": {"generator": {"policy": "solver"}, "evaluator": {"policy": "judge"}},
    "policies": {"solver": {"lora": {"rank": 4}}, "judge": {}},
}


@pytest.mark.parametrize(
    ("gpus", "sharding", "offload"),
    [
        (1, "none", False),
        (1, "zero2", True),
        (1, "zero3", True),
        (2, "none", False),
        (2, "zero2", False),
        (2, "zero3", False),
    ],
)
def test_sft_and_two_rounds_run_on_cuda(tmp_path, gpus, sharding, offload):
    if gpus > torch.cuda.device_count():
        pytest.skip(f"needs {gpus} GPUs")
    changes = {
        "arms.selfplay": TWO_POLICIES,
        "compute": {"sharding": sharding, "offload": offload, "gradient_checkpointing": True},
        "resources.models.gpu": gpus,
    }
    overrides = ["only_arms=selfplay", f"set={json.dumps(changes)}"]
    snakemake(tmp_path, "evaluate", "--resources", f"gpu={gpus}", "--config", *overrides)

    steps = pd.read_csv(tmp_path / "results" / "smoke" / "tables" / "training.csv")
    assert steps.query("metric == 'sampler_gap'").value.max() < 0.05
    assert steps.query("metric == 'kl' and step == 1").value.max() < 1e-6
    assert steps.query("metric == 'kl' and step == 6").value.min() > 1e-6
    for rule in ("train_sft", "train_round", "generate_turns"):
        logs = list((tmp_path / "results" / "store" / rule).glob("*/log.txt"))
        assert logs and all(f"cuda:{gpus - 1}" in log.read_text() for log in logs)
