import pytest
from typer.testing import CliRunner

from cotrain.cli import app
from studies import SMOKE, plan_of

ON_SLURM = ["--profile", "slurm"]


@pytest.fixture
def doctor(tmp_path, command):
    def call(*overrides, options=(), status):
        settings = [f"results_dir={tmp_path / 'results'}", *overrides]
        arguments = ["doctor", str(SMOKE), *options]
        arguments += [part for setting in settings for part in ("--config", setting)]
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.output

    return call


def files_in(folder):
    return sorted(path.relative_to(folder) for path in folder.rglob("*"))


def test_a_machine_without_gpus_or_slurm_is_fine(doctor, tmp_path):
    output = doctor(status=0)
    assert "jobs here use the CPU" in output and "never checked on a GPU" in output
    assert "train_round of grpo, selfplay: " in output and "the study keeps" in output
    plan_of(tmp_path / "planned")
    assert files_in(tmp_path / "results") == files_in(tmp_path / "planned")


def test_a_clusters_gpus_call_for_a_cuda_build(doctor, cluster, monkeypatch):
    monkeypatch.setattr("torch.version.cuda", None)
    cluster("g1|gpu*|up|idle|32|512000|gpu:4|infinite")
    assert "with --profile slurm" in doctor(status=0)
    output = doctor(options=ON_SLURM, status=1)
    assert "normal on a login node" in output and "torch is a CPU build" in output
    doctor("set={resources.models.gpu: 0}", options=ON_SLURM, status=0)


def test_estimates_are_held_against_the_gpu_that_jobs_get(doctor, command, cluster, llama_8b):
    model = f"set={{policy.model: {llama_8b}}}"
    command("nvidia-smi", "NVIDIA L4, 23034")
    assert "but a GPU has 24.2 GB" in doctor(model, status=1)
    assert "but a GPU has 80.0 GB" in doctor(model, options=["--gpu-memory", "80"], status=1)
    cluster("g1|gpu*|up|idle|32|512000|gpu:4|infinite")
    assert "add --gpu-memory" in doctor(model, options=ON_SLURM, status=1)


def test_a_cluster_that_is_down_matters_only_to_a_run_on_it(doctor, cluster, monkeypatch):
    cluster("Unable to contact slurm controller", status=1)
    doctor(status=0)
    assert "does not answer" in doctor(options=ON_SLURM, status=1)
    monkeypatch.setenv("SNAKEMAKE_PROFILE", "profiles/slurm")
    doctor(status=1)


def test_mistakes_are_problems_with_fixes(doctor, tmp_path):
    assert "problem  rouns" in doctor("rouns=3", status=1)
    (tmp_path / "file").touch()
    assert "fix: set results_dir" in doctor(f"results_dir={tmp_path / 'file'}", status=1)
    (tmp_path / "config.json").write_text('{"model_type": "unheard-of"}')
    output = doctor(f"set={{policy.model: {tmp_path}}}", f"results_dir={tmp_path}-out", status=1)
    assert "no estimate: cannot build" in output and "is writable" in output
