"""What happens before any job starts."""

import json
import os
import sys
import zipfile

import pytest

from cotrain.pipeline.history import started_plans
from cotrain.pipeline.plan import Plan
from cotrain.reference import generated_files
from launch import batches_in, call, cotrain, jobs_in, snakemake, snakemake_command
from studies import ROOT, SMOKE


@pytest.mark.parametrize(
    ("addition", "named"),
    [
        ("round: 3", "round: unknown key; did you mean 'rounds'?"),
        ("rounds: 3", "duplicate key"),
        ("set: {train.samples: 1}", "train.samples"),
        ("set: {data.source: gone.csv}", "gone.csv"),
    ],
)
def test_a_bad_study_stops_with_one_message(tmp_path, addition, named):
    (tmp_path / "study.yaml").write_text(f"{SMOKE.read_text()}{addition}\n")
    output = snakemake(tmp_path, "all", study="study.yaml", succeeds=False)
    assert output.count(named) == 1 and "Traceback" not in output
    assert not (tmp_path / "results").exists()


def test_a_study_replaces_the_demo(tmp_path):
    assert any("tango" in job for job in jobs_in(snakemake(tmp_path, "-n", study=None)))
    study = {
        "study": "mine",
        "data": {"source": "gsm8k"},
        "arms": {"own": {"method": "grpo", "policy": {"model": "owner/name"}}},
    }
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    assert jobs_in(snakemake(tmp_path, "train", "-n", study="study.yaml")) == [
        "prepare_data: data gsm8k",
        "train_round: own seed 0 round 1",
    ]


def test_the_papers_study_builds_its_dag_without_torch(tmp_path):
    command = snakemake_command("all", "-n", study=ROOT / "config/papers/coevolving-gsm8k.yaml")
    output = call(command, tmp_path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert sum(job.startswith("train_round") for job in jobs_in(output)) == 4 * 29
    assert "| cotrain.driver" in output and " torch\n" not in output


def test_help_imports_no_torch(tmp_path):
    script = "import sys, cotrain.cli, cotrain.methods; print('torch' in sys.modules)"
    assert call([sys.executable, "-c", script], tmp_path) == "False\n"
    assert "rerun" in cotrain(tmp_path, "--help")


def test_a_wheel_runs_the_workflow_without_a_checkout(tmp_path):
    call([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], ROOT)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    bundle = tmp_path / "site" / "cotrain" / "bundle"
    command = [sys.executable, "-m", "cotrain.cli", "rerun", "data", "-c1", "--printshellcmds"]
    (tmp_path / "rows.csv").write_text(
        "question,answer\n" + "".join(f"{n}?,{n}\n" for n in range(20))
    )
    data = "data={source: rows.csv, validation_size: 2, test_size: 4}"
    command += ["--config", data, "policy={model: owner/name}"]
    output = call(command, tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")})
    assert f"{bundle}/scripts/prepare_data.py" in output and "read 20, train 14" in output
    assert (bundle / "slurm" / "config.yaml").exists()
    assert (bundle.parent / "stages" / "templates" / "report.html").exists()


@pytest.mark.parametrize(("name", "text"), generated_files().items(), ids=["schema", "settings"])
def test_generated_files_are_current(name, text):
    assert (ROOT / name).read_text() == text, "run `make reference`"


def test_config_on_the_command_line_reads_like_the_study_file(tmp_path, model_folder):
    """Snakemake's own parser leaves nested values strings, and a template takes 'false' as true."""
    options = "{enable_thinking: false, budget: 8, label: '8', effort: null}"
    settings = [f"set={{roles.generator.template_options: {options}}}", "rounds=0"]
    settings += ["set={roles.generator.chat: true}", f"policy={{model: {model_folder}, sft: null}}"]
    snakemake(tmp_path, "data", "--config", *settings)
    plan = Plan.thaw(started_plans(tmp_path / "results/smoke")[-1])
    read = plan.snapshots[0].roles["generator"].prompt.template_options
    assert read == {"enable_thinking": False, "budget": 8, "label": "8", "effort": None}


def test_a_model_that_is_nowhere_stops_the_run_before_any_job(tmp_path):
    command = snakemake_command("all", "--config", "set={policy.model: checkpoints/best}")
    output = call(command, tmp_path, succeeds=False, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert "checkpoints/best is no folder" in output
    assert "Traceback" not in output and not jobs_in(output)


def test_round_0_is_evaluated_first_unless_the_graph_is_cut(tmp_path):
    def rules(*flags):
        return [
            batch[0].split(":")[0] for batch in batches_in(snakemake(tmp_path, "all", "-n", *flags))
        ]

    whole = rules()
    assert whole.index("score_turns") < whole.index("train_round")
    assert rules("--omit-from", "generate_turns").count("train_round") == 4
