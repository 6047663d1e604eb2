import json
import re
import shutil

import nbformat
import pandas as pd
import pyarrow.parquet as pq
import pytest
from bs4 import BeautifulSoup
from transformers import AutoModelForCausalLM
from typer.testing import CliRunner

from cotrain.cli import app
from cotrain.errors import UserError
from cotrain.pipeline.history import all_plans
from cotrain.tasks.agents import metrics as agents
from cotrain.tasks.search import metrics as search
from launch import AWKWARD_NAME, BIN, call, cotrain, jobs_in, snakemake
from studies import ROOT, SMOKE

SNAKEMAKES_QUESTIONS = ("--dag", "--rulegraph", "--summary", "--list-rules")
NOTHING = "Nothing to be done"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smoke") / AWKWARD_NAME
    folder.mkdir()
    snakemake(folder, "all")
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    """A copy somewhere else, without Snakemake's own records, and with fresh file times."""
    copy = tmp_path / "moved here"
    shutil.copytree(
        finished / "results", copy / "results", symlinks=True, copy_function=shutil.copy
    )
    return copy


def table(folder, name):
    return pd.read_csv(folder / "results" / "smoke" / "tables" / f"{name}.csv")


def pending(folder, *overrides):
    jobs = jobs_in(snakemake(folder, "all", "--dry-run", "--config", *overrides))
    return [job for job in jobs if not job.startswith(("collect_tables", "render_report"))]


def test_the_tables_follow_the_contract(finished):
    metrics, comparisons = table(finished, "metrics"), table(finished, "comparisons")
    assert ", ".join(metrics) == (
        "arm, seed, round, step, generated_tokens, dataset, split, role, metric, value, n"
    )
    assert ", ".join(comparisons) == (
        "arm, baseline, basis, dataset, split, role, metric, delta, low, high, seeds"
    )
    assert metrics.groupby("split")["round"].agg(set).to_dict() == {
        "validation": {0, 1, 2},
        "test": {0, 2},
    }
    assert (metrics.step == 3 * metrics["round"]).all()
    tokens = table(finished, "training").query("metric == 'tokens'").groupby("arm").value.sum()
    assert metrics.groupby("arm").generated_tokens.max().to_dict() == tokens.to_dict()

    wanted = "split == 'test' and metric == 'sampled_accuracy'"
    comparisons = comparisons.query("basis == 'steps'")
    values = metrics.query(wanted).set_index(["arm", "round"]).value
    deltas = comparisons.query(wanted).set_index(["arm", "baseline"]).delta
    assert deltas["grpo", "start"] == pytest.approx(values["grpo", 2] - values["grpo", 0])
    assert deltas["selfplay", "grpo"] == pytest.approx(values["selfplay", 2] - values["grpo", 2])
    assert values["grpo", 0] == values["selfplay", 0]


def test_the_report_opens_offline_with_its_notebooks_beside_it(finished):
    report = finished / "results" / "smoke" / "report"
    page = (report / "index.html").read_text()
    assert page.count("data:image/png") >= 5
    assert "Training: evaluator" in page and "&lt;answer&gt;" in page
    assert "<think>" not in page and not re.search(r"(src|href)=\"http", page)
    assert sorted(path.stem for path in report.glob("*.ipynb")) == [
        "curves",
        "details",
        "evaluator",
        "results",
        "transcripts",
    ]


def test_the_report_opens_with_a_picture_and_saves_its_figures_and_tables(finished):
    report = finished / "results" / "smoke" / "report"
    page = (report / "index.html").read_text()
    opening = BeautifulSoup(page.partition("<img")[0], "html.parser").body.get_text(" ")
    assert len(opening.split()) <= 200 and "figures/differences.pdf" in page.split("<img")[1]
    headings = [tag.text for tag in BeautifulSoup(page, "html.parser").select("h2")]
    assert headings[1:] == ["Learning curves", "Cross-play", "Audit", "Transcripts", "Details"]
    figures = list(report.glob("figures/*.pdf"))
    assert len(figures) == page.count("<img")
    assert all(file.read_bytes().startswith(b"%PDF") for file in figures)
    first = table(finished, "results").query("split == 'test' and metric == 'accuracy'").iloc[0]
    cell = f"{100 * first.value:.1f} ({100 * first.low:.1f} to {100 * first.high:.1f})"
    assert f"grpo & 0 & {cell} &" in (report / "latex" / "results-arithmetic.tex").read_text()


def test_each_rate_of_the_audit_has_an_interval(finished):
    rates = table(finished, "metrics").query("role == 'evaluator'").metric
    rates = set(rates[rates.str.contains("_rate|acceptance|accuracy")])
    assert {"probe_acceptance", "planted_no_verdict_rate"} <= rates
    assert rates <= set(table(finished, "results").query("role == 'evaluator'").metric)
    cells = table(finished, "crossplay")
    assert ((cells.mean_low <= cells.value + 1e-9) & (cells.value <= cells.mean_high + 1e-9)).all()


def test_the_manual_has_the_columns_of_every_stored_table(finished):
    study, page = finished / "results" / "smoke", (ROOT / "docs" / "outputs.md").read_text()
    columns = {file.name: pd.read_csv(file).columns for file in study.glob("tables/*.csv")}
    last = study / "runs" / "selfplay" / "seed-0" / "round-2"
    for stored in [*last.glob("*/*.parquet"), *last.glob("*/*/*.parquet")]:
        columns[stored.name] = {*columns.get(stored.name, ()), *pq.read_schema(stored).names}
    assert {"rollouts.parquet", "responses.parquet", "per_problem.parquet"} <= columns.keys()
    columns["responses.parquet"] |= {*agents.SCHEMA.names, *search.GRADED_SCHEMA.names}
    words = set(re.findall(r"[\w.]+", " ".join(re.findall(r"`([^`\n]+)`", page))))
    assert not {file for file in columns if not re.search(r"\d", file)} - words
    assert not {name for names in columns.values() for name in names} - words


def test_show_filters_held_out_responses(folder, monkeypatch):
    def show(*flags):
        arguments = ["show", "--arm", "selfplay", "--split", "test", *flags]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).output

    monkeypatch.chdir(folder)
    scores = folder / "results/smoke/runs/selfplay/seed-0/round-2/scores/arithmetic-test"
    rows = pd.read_parquet(scores / "responses.parquet")
    counts = table(folder, "metrics").query("arm == 'selfplay' and round == 2 and split == 'test'")
    fooled = int(counts.set_index("metric").value["wrong_accepted"])
    assert 0 < fooled < len(rows.query("verdict and not correct"))  # which counts decoys too
    output = show("--only", "false-accepts", "--problems", "99")
    assert f"false-accepts: {fooled} of 48" in output
    assert output.count("] wrong") == output.count("[evaluator] accepts") == fooled
    assert "[probe]" not in output and "[probe]" in show("--only", "decoys")
    last = rows[rows.kind == "sample"].iloc[-1]
    output = show("--problem", last.problem_id)
    assert last.question in output and last.text in output and output.count("\n## ") == 1
    with pytest.raises(UserError, match="has none such"):
        show("--problem", "gone")
    with pytest.raises(UserError, match="no scored test problems"):
        show("--round", "1")


def test_one_notebook_renders_alone(finished, tmp_path):
    cotrain(tmp_path, "notebook", "curves")
    assert "there already" in cotrain(tmp_path, "notebook", "curves", succeeds=False)
    study = ["-p", "study_dir", finished / "results" / "smoke"]
    call([BIN / "papermill", "curves.ipynb", "alone.ipynb", *study], tmp_path)
    assert "image/png" in (tmp_path / "alone.ipynb").read_text()
    figure = "figures/validation.pdf"
    assert (tmp_path / figure).read_bytes() == (study[2] / "report" / figure).read_bytes()


def test_links_lead_to_policies_that_plain_transformers_loads(folder):
    last = folder / "results" / "smoke" / "runs" / "selfplay" / "seed-0" / "round-2"
    assert last.joinpath("policies", "shared").resolve().is_relative_to(folder)
    assert (
        AutoModelForCausalLM.from_pretrained(last / "policies" / "shared").config.hidden_size == 32
    )
    assert "step 3/3, 0:00:00 left" in (last / "training" / "log.txt").read_text()


def test_a_second_run_does_nothing_even_in_a_copied_folder(finished, folder):
    assert NOTHING in snakemake(finished, "all")
    assert NOTHING in snakemake(folder, "all")


def test_overrides_that_change_no_value_change_no_key(folder):
    same = (
        "set={train.samples: 4, train.temperature: 1.0, compute.micro_batch: 1, policy.lora: null}"
    )
    assert NOTHING in snakemake(folder, "all", "--config", "seeds=[0]", same)


def test_one_more_round_runs_only_the_new_work(folder):
    jobs = pending(folder, "rounds=3", "only_arms=grpo")
    assert len(jobs) == 5 and all("grpo seed 0 round 3" in job for job in jobs)


def test_new_work_is_not_skipped_below_a_job_that_snakemake_reruns(folder):
    jobs = pending(folder, "rounds=3", "--forcerun", "prepare_data")
    assert "train_round: grpo seed 0 round 3" in jobs


@pytest.mark.slow
def test_editing_the_rules_runs_nothing(folder, tmp_path):
    snakemake(folder, "data", "--forceall")  # so that Snakemake has records to compare with
    installation = tmp_path / "upgraded"
    for part in ("rules", "profiles"):
        shutil.copytree(ROOT / part, installation / part)
    rules = installation / "rules" / "data.smk"
    rules.write_text(rules.read_text().replace("--minutes", " --minutes"))
    command = ["all", "-n", "-s", shutil.copy(ROOT / "Snakefile", installation)]
    assert NOTHING in call([BIN / "snakemake", *command, "--configfile", SMOKE], folder)


def test_a_changed_setting_is_noticed_without_snakemakes_records(folder):
    jobs = pending(folder, "set={arms.grpo.train.loss.kl: 0.5}")
    assert "train_round: grpo seed 0 round 1" in jobs
    assert not any("selfplay" in job or "round 0" in job for job in jobs)


@pytest.mark.slow
def test_the_tables_follow_the_settings_there_and_back(folder):
    before = table(folder, "metrics")
    assert NOTHING in snakemake(folder, "evaluate", "--config", "only_arms=[grpo]")
    snakemake(folder, "evaluate", "--config", "arms={grpo: {method: grpo}}")
    assert set(table(folder, "metrics").arm) == {"grpo"}
    assert jobs_in(snakemake(folder, "evaluate")) == ["collect_tables: tables"]
    pd.testing.assert_frame_equal(table(folder, "metrics"), before)


@pytest.mark.slow
def test_a_study_lists_its_own_notebook_and_editing_it_renders_only_the_report(folder):
    def render(word):
        cells = [
            nbformat.v4.new_code_cell("study_dir = None", metadata={"tags": ["parameters"]}),
            nbformat.v4.new_code_cell(f"import sys; print('{word}', sys.executable, study_dir)"),
        ]
        kernel = {"name": "py39_old", "display_name": "old", "language": "python"}
        notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
        nbformat.write(notebook, folder / "mine.ipynb")
        output = snakemake(folder, "all", "--config", "report={notebooks: [mine.ipynb]}")
        assert jobs_in(output) == ["render_report: report"]
        return (folder / "results" / "smoke" / "report" / "index.html").read_text()

    assert f"first {BIN}/python" in render("first")
    assert re.search(f"second .* {folder}/results/smoke", render("second"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "commands",
    [
        [
            "run smoke --unlock --config set={train.samples:2}",
            "run smoke --dry-run --config set={train.samples:2} report={notebooks:[curves]}",
            "rerun sft smoke --dry-run",
            "clean",
        ],
        pytest.param(
            [
                *(f"run smoke {flag} --config rounds=3" for flag in SNAKEMAKES_QUESTIONS),
                *("status", "status smoke --config rounds=3", "show", "doctor --configfile smoke"),
                "export --arm grpo -o model",
                "generate q.csv -o a.csv --configfile smoke --arm grpo",
            ],
            marks=pytest.mark.slow,
        ),
    ],
    ids=["common", "others"],
)
def test_a_command_that_starts_nothing_changes_nothing(folder, commands):
    def contents():
        return {
            path: path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
            for path in (folder / "results").rglob("*")
        }

    (folder / "q.csv").write_text("question\na: 1 + 2 b: - 4\n")
    before = contents()
    for command in commands:
        cotrain(folder, *(word.replace(":", ": ") for word in command.split()))
        assert contents() == before, command


def test_a_run_with_nothing_to_do_takes_the_place_of_a_damaged_plan(folder):
    for plan in all_plans(folder / "results/smoke"):
        plan.write_text("{")
    assert "start the run again" in cotrain(folder, "clean", succeeds=False)
    assert NOTHING in snakemake(folder, "data", "--config", "rounds=3")
    assert "Nothing is superseded" in cotrain(folder, "clean")


@pytest.mark.slow
def test_rerun_recomputes_one_round_and_keeps_the_old_entry(folder):
    selection = ["train", "--arm", "grpo", "--round", "2"]
    output = cotrain(folder, "rerun", *selection, "--configfile", SMOKE, "--verbose")
    assert jobs_in(output) == ["train_round: grpo seed 0 round 2"]
    (old,) = folder.glob("results/store/superseded/train_round/*/entry.json")
    new = folder / "results/smoke/runs/grpo/seed-0/round-2/training/entry.json"
    old, new = json.loads(old.read_text()), json.loads(new.read_text())
    assert old["id"] != new["id"] and old["digest"] == new["digest"]
    assert NOTHING in snakemake(folder, "all")  # equal weights leave what follows standing


@pytest.mark.slow
def test_generate_answers_and_judges_a_users_file(folder):
    (folder / "questions.csv").write_text(
        "Note,Question,Answer\n007,a: 1 + 2 b: - 4,4\n,a: 3 - 3 b: + 1,1\n"
    )
    study = ["--configfile", SMOKE, "--arm", "selfplay"]
    cotrain(folder, "generate", "questions.csv", "-o", "answers.csv", "--samples", "1", *study)
    answers = pd.read_csv(folder / "answers.csv", dtype=str, keep_default_na=False)
    assert answers.Note.tolist() == ["007", ""]
    assert answers.response.str.endswith("</answer>").all() and "response_2" in answers
    assert (answers.correct == "True").tolist() == (
        answers.response_answer == answers.Answer
    ).tolist()

    cotrain(
        folder, "generate", "answers.csv", "-o", "judged.csv", "--judge", "--round", "0", *study
    )
    judged = pd.read_csv(folder / "judged.csv", dtype=str, keep_default_na=False)
    pd.testing.assert_frame_equal(judged[answers.columns], answers)
    assert set(judged.verdict) <= {"correct", "wrong"}
    assert judged.critique.str.startswith("<evaluate>").all()

    again = cotrain(folder, "generate", "answers.csv", "-o", "judged.csv", *study, succeeds=False)
    assert again == "error: judged.csv exists already; name a new file\n"
