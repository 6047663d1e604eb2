"""As a new user gets it: installed into a clean environment, and run far from any checkout."""

import os
import re
import shlex
import sys

import pandas as pd
import pytest

from launch import BIN, call
from studies import ROOT

pytestmark = pytest.mark.slow

PLAIN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def wheel(folder):
    call([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this copy is no git repository")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installation_runs_the_smoke_study(tmp_path, source):
    environment, folder = tmp_path / "environment", tmp_path / "my work"
    call([sys.executable, "-m", "venv", environment], tmp_path)
    # Without --no-compile, byte-compiling what is never imported takes minutes.
    install = ["install", "--quiet", "--no-compile", "--constraint", ROOT / "constraints.txt"]
    call([environment / "bin" / "pip", *install, source(tmp_path)], tmp_path, env=PLAIN)
    command = environment / "bin" / "cotrain"

    call([command, "init", folder], tmp_path, env=PLAIN)
    assert "train_round" in call([command, "run", "study.yaml", "-n"], folder, env=PLAIN)
    assert "tango seed 0 round 4" in call([command, "run", "-n"], folder, env=PLAIN)
    call([command, "notebook", "results"], folder, env=PLAIN)
    output = call([command, "run", "smoke", "--cores", "2", "--printshellcmds"], folder, env=PLAIN)
    assert "site-packages/cotrain/bundle/scripts/train_round.py" in output
    assert str(ROOT) not in output
    metrics = pd.read_csv(folder / "results/smoke/tables/metrics.csv")
    assert set(metrics["round"]) == {0, 1, 2} and set(metrics.arm) == {"grpo", "selfplay"}
    assert "report/index.html" in call([command, "status", "smoke"], folder, env=PLAIN)

    alone = ["results.ipynb", "alone.ipynb", "-p", "study_dir", "results/smoke"]
    call([command.with_name("papermill"), *alone], folder, env=PLAIN)
    assert (folder / "figures" / "differences.pdf").exists()

    tracked = [command, "run", "smoke", "--config", "tracking={tensorboard: true}"]
    refusal = call(tracked, folder, succeeds=False, env=PLAIN)
    call(shlex.split(re.search("install it with: (.*)", refusal)[1]), folder, env=PLAIN)
    call(tracked, folder, env=PLAIN)
    assert list(folder.glob("results/smoke/tensorboard/**/events.*"))


def test_after_fetch_a_pretrained_model_needs_no_network(tmp_path, bubblewrap):
    rows = "".join(f"What is {n} + 1?,{n + 1}\n" for n in range(10))
    (tmp_path / "sums.csv").write_text(f"question,answer\n{rows}")
    (tmp_path / "study.yaml").write_text(
        "study: offline\n"
        "data: {source: sums.csv}\n"
        "policy: {model: HuggingFaceTB/SmolLM2-135M-Instruct, lora: {rank: 2}}\n"
        "roles: {generator: {max_new_tokens: 4, chat: true}}\n"
        "train: {steps_per_round: 1, problems_per_step: 1, samples: 2}\n"
        "arms: {grpo: {method: grpo}}\n"
    )
    empty_cache = os.environ | {"HF_HOME": str(tmp_path / "cache")}
    offline = {"env": empty_cache | {"HF_HUB_OFFLINE": "1"}}
    unplugged = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", BIN / "cotrain"]
    training = [*unplugged, "run", "study.yaml", "train"]
    assert "cotrain fetch" in call(training, tmp_path, succeeds=False, **offline)
    call([BIN / "cotrain", "fetch", "study.yaml"], tmp_path, env=empty_cache)
    assert not list(tmp_path.glob("cache/hub/**/*.onnx"))
    call(training, tmp_path, **offline)
    call([*unplugged, "export", "-o", "merged", "--dtype", "bfloat16"], tmp_path, **offline)
    assert 250e6 < (tmp_path / "merged" / "model.safetensors").stat().st_size < 280e6
