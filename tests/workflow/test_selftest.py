"""`cotrain selftest` passes here, and notices what is broken."""

import json
import os
import subprocess

import pytest

from cotrain.engines import devices
from cotrain.engines.learning import head
from cotrain.engines.packing import Pack
from cotrain.errors import UserError
from cotrain.selftest import checks, suite
from cotrain.selftest.checks import CHECKS, Bench, run_check
from launch import BIN, cotrain


def statuses(file):
    return {check["name"]: check for check in json.loads(file.read_text())["checks"]}


@pytest.mark.slow
def test_every_check_that_can_run_on_a_cpu_passes(tmp_path):
    cotrain(tmp_path, "selftest", "--output", "report.json")
    found = statuses(tmp_path / "report.json")
    passed = {name for name, check in found.items() if check["status"] == "passed"}
    assert passed >= {f"{name} (cpu, float32)" for name in CHECKS.keys() - {"vllm", "memory"}}
    assert found["resume (cpu, float32)"]["details"]["bit-identical"]
    assert found["memory (cpu, float32)"]["details"]["doctor_estimate_bytes"] > 0
    assert [path.name for path in tmp_path.iterdir()] == ["report.json"]


def test_a_crash_fails_its_own_check_and_the_others_go_on(tmp_path):
    (tmp_path / "peft.py").write_text("import os\nos.abort()\n")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    command = [
        BIN / "cotrain",
        "selftest",
        "-o",
        "report.json",
        "--only=fast-paths",
        "--only=faiss",
    ]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path})
    found = statuses(tmp_path / "report.json")
    assert done.returncode == 1
    assert {name: (check["status"], check["reason"]) for name, check in found.items()} == {
        "fast-paths (cuda, bfloat16)": ("skipped", "no GPU is visible"),
        "faiss (cuda, bfloat16)": ("skipped", "no GPU is visible"),
        "fast-paths (cpu, float32)": ("failed", "its process ended with the status -6"),
        "faiss (cpu, float32)": ("passed", ""),
    }


def test_a_gpu_that_torch_cannot_use_is_a_failure_and_so_is_a_hang(tmp_path, monkeypatch):
    def unusable():
        raise UserError("the driver is too old")

    monkeypatch.setattr(devices, "check_gpu", unusable)
    monkeypatch.setattr(suite, "HANG_SECONDS", 0)
    assert not suite.selftest(tmp_path / "report.json", ["faiss"])
    assert [(c["status"], c["reason"]) for c in statuses(tmp_path / "report.json").values()] == [
        ("failed", "the driver is too old"),
        ("failed", "it did not end in 0 seconds"),
    ]


@pytest.mark.parametrize("name", ["vllm", "faiss", "zero2-offload"])
def test_a_missing_package_skips_its_check(tmp_path, monkeypatch, name):
    monkeypatch.setattr(checks, "find_spec", lambda package: None)
    outcome = run_check(name, Bench("cpu", tmp_path))
    assert outcome["status"] == "skipped" and "pip install" in outcome["reason"]


@pytest.mark.parametrize("bf16", [False, True], ids=["float32", "bf16"])
@pytest.mark.parametrize("fault", [None, "log-probability gap", "gradient's relative error"])
def test_the_limits_pass_rounding_and_catch_a_wrong_path(tmp_path, monkeypatch, fault, bf16):
    monkeypatch.setattr(devices, "uses_bf16", lambda: bf16)
    if fault == "log-probability gap":  # completions that no longer see their prompt
        pack = Pack.__init__

        def blind(self, *arguments):
            pack(self, *arguments)
            self.segments = [type(segment)(segment.own) for segment in self.segments]

        monkeypatch.setattr(Pack, "__init__", blind)
    elif fault:
        monkeypatch.setattr(head, "linear_back", lambda masses, weight: 2 * masses @ weight)
    outcome = run_check("fast-paths", Bench("cpu", tmp_path))
    assert outcome["status"] == ("failed" if fault else "passed"), outcome
    assert (fault or "") in outcome["reason"]


def test_a_place_that_cannot_be_written_is_refused_at_once(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError):
        suite.selftest(tmp_path / "file" / "report.json")
    with pytest.raises(UserError, match="did you mean 'vllm'"):
        suite.selftest(None, ["vlm"])
