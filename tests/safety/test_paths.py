"""Paths reach a shell as they are. tests/workflow runs a whole study in such a folder."""

import shutil
from pathlib import Path

import pytest

from cotrain.errors import UserError
from cotrain.pipeline.slurm_paths import check_slurm_paths
from launch import AWKWARD_NAME, BIN, call
from studies import ROOT, SMOKE


def test_the_installation_the_study_file_and_results_dir_may_lie_anywhere(tmp_path):
    installed = tmp_path / AWKWARD_NAME
    for name in ("rules", "scripts", "notebooks"):
        shutil.copytree(ROOT / name, installed / name)
    snakefile, study = (shutil.copy(file, installed) for file in (ROOT / "Snakefile", SMOKE))
    results = AWKWARD_NAME.replace("{", "").replace("}", "") + " out"  # braces are wildcards
    overrides = [f"results_dir={results}", "set={policy.model: owner/name, policy.sft: null}"]
    flags = ["--snakefile", snakefile, "--cores", 1, "--configfile", study, "--config", *overrides]
    call([BIN / "snakemake", "data", *flags], tmp_path)
    assert list((tmp_path / results).glob("smoke/manifests/prepare_data/*.json"))
    assert {path.name for path in tmp_path.iterdir()} == {AWKWARD_NAME, results, ".snakemake"}


@pytest.mark.parametrize("name", ["$HOME", "`id`", "a\\b", "a\nb", 'it\'s "so"'])
def test_slurm_refuses_what_its_plugin_would_mangle(name):
    with pytest.raises(UserError, match="cannot pass"):
        check_slurm_paths("/env/bin/python", [Path("/", name)])


def test_slurm_takes_spaces_except_in_the_interpreters_path():
    check_slurm_paths("/env-é/bin/python3.11", [Path("/it's {my} study"), Path('/"a"; b')])
    with pytest.raises(UserError, match="cannot start /my env/bin/python, because of the ' '"):
        check_slurm_paths("/my env/bin/python", [])
