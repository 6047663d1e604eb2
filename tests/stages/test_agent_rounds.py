"""Planner and executor, with a tiny real model and real worker processes."""

import json
import os
import re
import shutil
import sys

import pandas as pd
import pytest

from cotrain.commands.show_responses import Wanted, responses
from cotrain.config.load import load_study
from cotrain.doctor.access import check_models
from cotrain.errors import UserError
from cotrain.pipeline.planner import make_plan
from cotrain.pipeline.rerun import Selection
from cotrain.tasks.agents.stored import read_segments
from launch import call, cotrain, snakemake
from studies import ROOT, Killed, digests, folders, keys, kill_after_checkpoint, plan_of, run

STUDY = ROOT / "config/lab/hierarchy.yaml"
TINY = {
    "environment.trajectories": {"variations": 24, "failed": 1, "planner_slips": 0.3},
    "policy.lab": {"layers": 1, "width": 32, "batch_size": 8, "max_steps": 150, "target": 1},
    "policy.lab.learning_rate": 1e-2,
    "policy.sft": {"steps": 2, "batch_size": 4},
    "train": {"steps_per_round": 3, "problems_per_step": 3},
    "evaluation": {"validation_problems": 4, "test_problems": 16, "max_steps": 6},
    "evaluation.samples": 1,
    "arms.multi2.options": {"segments": 6, "critic_warmup": 1, "planner_learns": True},
    "arms.multi2.options.online": {"after_rounds": 1, "max_steps": 6, "keep_unrewarded": 0.5},
    "arms.flat.options": {"segments": 4, "critic_warmup": 0},
    "compute.checkpoint_seconds": 0,
}
ARMS = ["sft", "multi2", "flat"]

OWN_WORLD = """
class Corridor:
    def __init__(self, length):
        self.length = length

    def variations(self):
        splits = ["train"] * 4 + ["validation", "test"]
        return [(f"corridor {n}", split) for n, split in enumerate(splits)]

    def reset(self, variation):
        self.place = 0
        return "go to door", "at box"

    def step(self, action):
        self.place += action == "go"
        return "at box", self.place / self.length, self.place == self.length

    def solve(self, variation):
        return [("go to door", ["go"] * self.length)]
"""


def overrides(results, changes=None, **top_level):
    usual = {"results_dir": str(results), "seeds": [0], "rounds": 2, "only_arms": ARMS}
    return usual | top_level | {"set": TINY | (changes or {})}


def house_plan(results, changes=None, **top_level):
    return make_plan(load_study([STUDY], overrides(results, changes, **top_level)))


def as_config(settings):
    return ["--config", *(f"{key}={json.dumps(value)}" for key, value in settings.items())]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    plan = house_plan(tmp_path_factory.mktemp("house"))
    run(plan, through="evaluate")
    return plan


@pytest.fixture
def started(finished, tmp_path):
    for rule in ("prepare_data", "collect_trajectories", "pretrain", "train_sft"):
        shutil.copytree(finished.store / rule, tmp_path / "store" / rule)
    return tmp_path


@pytest.mark.slow
def test_seen_and_unseen_tasks_are_apart_and_the_report_shows_values(finished):
    run(finished, through="report")
    metrics = pd.read_csv(finished.folder / "tables" / "metrics.csv")
    test = metrics[(metrics["round"] == 2) & (metrics.split == "test") & (metrics.arm == "multi2")]
    assert {"score", "success", "steps", "invalid_actions", "tokens_mean"} <= set(test.metric)
    sizes = test[test.metric == "score"].set_index("dataset").n
    assert sizes["house"] == sizes["house/seen"] + sizes["house/unseen"] == 16
    page = (finished.folder / "report" / "index.html").read_text()
    assert re.search(r"<th colspan=.3.>take \w+ from \w+</th><td>-?\d\.\d\d</td>", page)
    assert "hands back" in page
    assert "by task type" in page and ">unseen/wash-heat</th>" in page


def test_every_task_type_has_its_limit_and_its_rows(started):
    changes = {"evaluation.test_limits": {"*/*": 2, "unseen": 1}}
    plan = house_plan(started, changes, only_arms=["sft"])
    run(plan, through="evaluate")
    results = pd.read_csv(plan.folder / "tables" / "results.csv")
    rows = results.query("split == 'test' and metric == 'score'")
    assert dict(zip(rows.dataset, rows.problems, strict=True)) == {
        "house": 7,
        "house/seen": 6,
        **dict.fromkeys(["house/seen/move", "house/seen/wash", "house/seen/heat"], 2),
        **dict.fromkeys(["house/unseen", "house/unseen/wash-heat"], 1),
    }
    assert "house/seen/" not in (plan.folder / "tables" / "findings.csv").read_text()


def test_show_prints_a_test_episode_from_its_first_observation(finished):
    name, last = "house-test", [s for s in finished.snapshots if s.arm == "multi2"][-1]
    played = pd.read_parquet(finished.path(last.scores[name] / "responses.parquet")).iloc[-1]
    wanted = Wanted("test", problem=played.problem_id)
    text = "\n".join(responses(finished, Selection(arm="multi2"), wanted))
    assert played.first_observation
    assert text.index(f"> {played.first_observation}") < text.index("[planner]")
    assert all((move["observation"] or "") in text for move in played.moves)


def test_each_role_has_its_own_adapter_on_one_base(finished):
    (start,) = [s for s in finished.snapshots if (s.arm, s.round) == ("multi2", 0)]
    planner, executor = start.policies["planner"], start.policies["executor"]
    assert planner.base == executor.base and planner.adapter != executor.adapter
    assert len(keys(finished, "pretrain")) == 1 and len(keys(finished, "train_sft")) == 3


def test_only_online_rounds_generate_and_only_fresh_turns_have_a_kl(finished):
    offline, online = folders(finished, "train_round")[:2]
    tokens = [json.loads((f / "counts.json").read_text()) for f in (offline, online)]
    turns = pd.read_parquet(online / "rollouts.parquet")
    fresh = turns[~turns.problem_id.str.startswith("stored")]
    assert [count["generated_tokens"] for count in tokens] == [0, fresh.token_ids.map(len).sum()]
    assert 0 < len(fresh) < len(turns)
    before, after = (pd.read_parquet(f / "steps.parquet") for f in (offline, online))
    assert {"q", "v", "q_loss", "weight", "grad_norm"} <= set(before.metric)
    assert not (before.metric == "sampler_gap").any()
    assert after.value[after.metric == "sampler_gap"].max() < 1e-4
    kl = after[after.metric == "kl"].groupby("step").value.max()
    assert kl[4] < 1e-9 < kl[6]  # it is measured against the offline policy


@pytest.mark.parametrize("step", [2, 5])
def test_a_killed_round_resumes_bit_for_bit(finished, started, monkeypatch, step):
    plan = house_plan(started, only_arms=["multi2"])
    kill_after_checkpoint(monkeypatch, step)
    with pytest.raises(Killed):
        run(plan)
    run(plan)
    assert digests(plan, "train_round") == digests(finished, "train_round")[:2]


def test_the_planner_is_frozen_unless_it_is_to_learn(started):
    changes = {"arms.multi2.options.planner_learns": False}
    plan = house_plan(started, changes, only_arms=["multi2"])
    run(plan)
    for folder in folders(plan, "train_round"):
        assert [path.name for path in folder.glob("[cp]*/*")] == ["executor"] * 2
    assert plan.snapshots[2].policies["planner"] == plan.snapshots[0].policies["planner"]


def test_evaluation_workers_and_online_settings_retrain_no_offline_round(finished, tmp_path):
    changes = {
        "evaluation.max_steps": 9,
        "compute.environments.workers": 3,
        "arms.multi2.options.online.replay": 5,
    }
    before, after = (keys(p, "train_round") for p in (finished, house_plan(tmp_path, changes)))
    assert [old == new for old, new in zip(before, after, strict=True)] == [True, False, True, True]


def test_a_round_whose_state_lacks_its_critic_is_recomputed(started):
    run(house_plan(started, only_arms=["flat"], rounds=1))
    plan = house_plan(started, only_arms=["flat"])
    shutil.rmtree(plan.entry(keys(plan, "train_round")[0]).state / "critics")
    assert [job.key for job in run(plan)] == keys(plan, "train_round")


@pytest.mark.slow
@pytest.mark.parametrize("sharding", ["none", "zero3"])
def test_two_ranks_learn_what_one_does(finished, started, sharding):
    changes = {"compute.sharding": sharding}
    plan = house_plan(started, changes, only_arms=["multi2"])
    run(plan, through="sft")
    for key in keys(plan, "train_round"):
        job = [sys.executable, ROOT / "tests/ranks/rigged_job.py", plan.freeze(), key, "--gpus", 2]
        call(job, plan.workdir, env=os.environ | {"RIG_RULE": "train_round"})
    for ours, theirs in zip(*(folders(p, "train_round") for p in (plan, finished)), strict=False):
        logs = (pd.read_parquet(folder / "steps.parquet") for folder in (ours, theirs))
        pd.testing.assert_frame_equal(*logs, rtol=1e-3, atol=1e-5)  # values, weights and norms


@pytest.mark.slow
def test_a_users_own_environment_and_trajectory_files(finished, tmp_path):
    (tmp_path / "corridor.py").write_text(OWN_WORLD)
    steps = {"reward": [[0, 1]], "score": [[0, 1]], "done": [[False, True]]}
    obs = {"obs": [["Obs: at box"] * 3]}
    files = {
        "high": {"task_description": ["go to door"], "subtask": [["go", "go"]]},
        "low": {"subtask": ["Subtask: go"], "action": [["go; False", "go; True"]]},
    }
    for level, content in files.items():
        (tmp_path / f"{level}_data").mkdir()
        (tmp_path / f"{level}_data/expert.json").write_text(json.dumps(content | obs | steps))
    changes = {
        "data.source": f"{tmp_path}/corridor.py:Corridor",
        "arms.multi2.options.online.after_rounds": 0,
        "environment.unseen_tasks": [],
        "evaluation.samples": 0,
        "environment.options": {"length": 2},
        "environment.trajectories": {"files": str(tmp_path), "variations": 2, "failed": 0},
        "policy.model": str(folders(finished, "pretrain")[0] / "policy"),
    }
    plan = house_plan(tmp_path, changes, only_arms=["multi2"], rounds=1)
    run(plan, through="report")
    segments = read_segments(folders(plan, "collect_trajectories")[0])
    assert [s.level for s in segments if s.source == "file"] == ["high", "low"]
    assert sum(s.source == "expert" for s in segments) == 6
    metrics = pd.read_csv(plan.folder / "tables" / "metrics.csv")
    assert set(metrics.dataset) == {"Corridor"} and (metrics["round"] == 1).any()

    files_alone = changes | {"environment.trajectories.variations": None}
    house_plan(tmp_path, files_alone, only_arms=["multi2"])
    with pytest.raises(UserError, match=r"arms\.flat: your files hold no flat episodes"):
        house_plan(tmp_path, files_alone, only_arms=["flat"])


@pytest.mark.slow
def test_snakemake_collects_and_doctor_reads_the_study(tmp_path):
    settings = overrides(tmp_path, {"policy.lab.max_steps": 1})
    assert "collect_trajectories: trajectories" in snakemake(
        tmp_path, "data", *as_config(settings), study=STUDY
    )
    assert "house has what it needs" in cotrain(tmp_path, "doctor", "--configfile", STUDY)


def test_an_unknown_task_stops_snakemake_before_any_job(tmp_path):
    settings = as_config(overrides(tmp_path, {"environment.tasks": ["wsh"]}))
    output = snakemake(tmp_path, "data", *settings, study=STUDY, succeeds=False)
    assert "did you mean 'wash'" in output and not (tmp_path / "store/prepare_data").exists()


def test_games_count_at_any_depth_and_are_not_taken_for_a_model(tmp_path):
    game = tmp_path / "games/train/task/trial/game.tw-pddl"
    game.parent.mkdir(parents=True)
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text("{}")
    changes = {"data.source": "alfworld", "environment.games": str(tmp_path / "games")}
    plans = []
    for file in (game, game.with_name(".DS_Store"), game.with_name("other.tw-pddl")):
        file.write_text("{}")
        plans.append(house_plan(tmp_path, changes | {"policy.model": str(tmp_path / "model")}))
    first, hidden, added = (keys(plan, "prepare_data") for plan in plans)
    assert first == hidden != added
    assert not any(f"{tmp_path}/games" in finding.text for finding in check_models(plans[-1]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"arms.other": {"method": "tango"}},
            "tango needs written solutions.*choose from sft, grpo, multi2",
        ),
        ({"data.test_size": 5}, "data.test_size: leave it out"),
        ({"data.source": "alfworld"}, "environment.games: name the folder"),
        ({"data.source": "alfworld", "environment.games": "no"}, "no folder or archive no"),
        ({"data.source": "missing.py:World"}, "data.source: there is no file missing.py"),
        ({"environment.options": {"task": []}}, "did you mean 'tasks'"),
        ({"environment.trajectories.files": "no"}, "there is no file no/high_data/expert.json"),
        ({"policy.sft.data": "mix"}, "sft.data: leave it out"),
        ({"policy.model": "config/missing"}, "there is no folder config/missing"),
        ({"retrieval": {"corpus": "x"}}, "house has nothing to search for"),
        ({"arms.flat.policy.frozen": True}, "every policy is frozen"),
    ],
)
def test_mistakes_show_before_any_job(tmp_path, monkeypatch, changes, message):
    monkeypatch.chdir(ROOT)
    with pytest.raises(UserError, match=message):
        house_plan(tmp_path, changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"arms.grpo.method": "multi2"}, "multi2 needs an environment"),
        ({"evaluation.samples": 0}, "must be at least 1, except in an environment"),
        ({"environment": {}}, "which is no environment"),
        ({"policy.sft.trajectories": "all"}, "only an environment has them"),
    ],
)
def test_other_studies_have_no_environment(tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        plan_of(tmp_path, changes)
