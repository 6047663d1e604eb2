"""An installation in which SLURM's plugins cannot be imported."""

import os
import sys

import pytest

from cotrain.doctor import slurm
from cotrain.pipeline.slurm_plugin import JOBSTEP_PLUGIN, PLUGIN
from launch import cotrain


@pytest.fixture
def without_plugins(tmp_path, monkeypatch):
    """Modules of the same names hide the packages, also from Snakemake's search for plugins."""
    (hiding := tmp_path / "hiding").mkdir()
    for name in (PLUGIN, JOBSTEP_PLUGIN):
        (hiding / f"{name}.py").write_text(f"raise ModuleNotFoundError('No module named {name}')")
    monkeypatch.setenv("PYTHONPATH", f"{hiding}:{os.environ.get('PYTHONPATH', '')}".rstrip(":"))


def test_a_local_run_needs_no_plugin(without_plugins, results):
    cotrain(results.parent, "run", "smoke", "sft")
    assert list(results.glob("smoke/manifests/train_sft/*.json"))


@pytest.mark.parametrize("flag", ["--profile=slurm", "--executor=slurm"])
def test_asking_for_slurm_names_what_is_missing(without_plugins, tmp_path, flag):
    output = cotrain(tmp_path, "run", "smoke", flag, succeeds=False)
    assert "needs snakemake-executor-plugin-slurm" in output and "pip install" in output


def test_the_doctor_misses_it_on_a_cluster(monkeypatch):
    monkeypatch.setitem(sys.modules, PLUGIN, None)
    *_, found = slurm.check_requests([], {})
    assert found.level == "problem" and "snakemake-executor-plugin-slurm" in found.text
