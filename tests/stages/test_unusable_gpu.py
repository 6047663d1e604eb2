"""A machine with a GPU that torch cannot use. The driver is a stand-in, and torch is real."""

import sys

import pytest
import torch

from cotrain.doctor import packages
from cotrain.engines import nvidia
from cotrain.engines.devices import UnusableGpuError, check_gpu
from cotrain.errors import UserError
from cotrain.store.atomic import read_json
from launch import call, stand_in
from studies import ROOT, keys, plan_of, run

pytestmark = pytest.mark.skipif(nvidia.has_gpu(), reason="this machine has a real GPU")
REFUSAL = "has a GPU that torch .* cannot use"


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", stand_in(tmp_path, "nvidia-smi", "echo 0, GPU-a; echo 1, GPU-b"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def test_only_a_machine_without_visible_gpus_may_use_the_cpu(gpus, tmp_path, monkeypatch):
    with pytest.raises(UserError, match=REFUSAL):
        check_gpu()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    check_gpu()

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(nvidia, "DEVICE_FOLDER", tmp_path)
    stand_in(tmp_path, "nvidia-smi", "echo NVIDIA-SMI has failed; exit 9")
    (tmp_path / "nvidiactl").touch()
    check_gpu()
    (tmp_path / "nvidia0").touch()  # as in a container that lacks the driver's libraries
    with pytest.raises(UserError, match=REFUSAL):
        check_gpu()


@pytest.mark.parametrize(
    ("reported", "cause", "retried"),
    [
        ("Torch not compiled with CUDA enabled", "a CPU build", False),
        ("The NVIDIA driver on your system is too old (found version 12020).", "CUDA 13.0", False),
        ("CUDA error: no kernel image is available for execution", "this kind of GPU", False),
        ("CUDA error: CUDA-capable device(s) is/are busy or unavailable", "nvidia-smi", True),
    ],
)
def test_the_cause_is_named_and_decides_on_a_retry(monkeypatch, reported, cause, retried):
    monkeypatch.setattr("torch.version.cuda", "13.0")
    error = UnusableGpuError(RuntimeError(f"{reported}\nFor debugging consider ..."))
    assert cause in str(error) and str(error).endswith(reported)
    assert error.may_pass() == retried


@pytest.mark.parametrize("rule", ["pretrain", "write_critiques", "train_sft", "generate_turns"])
def test_the_other_rules_that_load_a_model_stop_too(results, gpus, rule):
    plan = plan_of(results, rounds=0, only_arms="selfplay")
    with pytest.raises(UserError, match=REFUSAL):
        run(plan, through="generate", rerun=keys(plan, rule))
    assert "cannot use" in plan.entry(keys(plan, rule)[0]).attempt.log.read_text()


@pytest.mark.skipif(torch.version.cuda is not None, reason="needs a CPU build of torch")
@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_job_stops_with_the_cause_and_is_not_retried(results, gpus, ranks):
    plan = plan_of(results, rounds=1, only_arms="grpo")
    (key,) = keys(plan, "train_round")
    job = [sys.executable, ROOT / "scripts" / "train_round.py", plan.freeze(), key, "--gpus", ranks]
    output = call(job, plan.workdir, succeeds=False)
    assert "it is a CPU build" in output and "Traceback" not in output
    assert "it is a CPU build" in read_json(plan.entry(key).refusal)


def test_the_doctor_gives_the_same_cause(gpus, monkeypatch):
    monkeypatch.setattr("torch.version.cuda", "13.0")
    (here,) = packages.check_torch(on_gpu=True, gpus_here=True)
    assert here.level == "problem" and "has a GPU that torch" in here.text
    (login_node,) = packages.check_torch(on_gpu=True, gpus_here=False)
    assert login_node.level == "note" and "must show CUDA 13 or later" in login_node.text
