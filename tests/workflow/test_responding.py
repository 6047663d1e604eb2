"""The manual's methods that respond in several turns, search, act, state losses or have stages."""

import csv
import json
import math

import pandas as pd
import pytest
from ruamel.yaml import YAML

from cotrain.commands.cast import cast_of_study
from cotrain.commands.generate import generate_file
from cotrain.config.data import Columns
from cotrain.config.load import load_study
from cotrain.core.problem import Problem
from cotrain.errors import UserError
from cotrain.pipeline.planner import make_plan
from cotrain.pipeline.rerun import Selection
from cotrain.runtime.responses import EvaluationRun
from cotrain.store.parquet import read_rows
from manual import code_blocks
from plays import says
from scripted import ScriptedSampler
from studies import ROOT, SMOKE, folders, keys, plan_of, run

MANUAL = "\n".join(code_blocks("responding.md", "python"))
FURTHER = """
class Believer(Reviser):
    roles = (*Reviser.roles, "evaluator")

    async def judge_response(self, episode, text):
        options = ["<verify>correct", "<verify>wrong"]
        return (await episode.probabilities("evaluator", options, self.task.show(text)))[0]

    def demonstrate(self, episode, role, prompt):
        if role == "critic":
            return self.task.critique(episode.problem, episode.turns[0].text)
        return self.task.demonstration(episode.problem)


class Twice(Star):
    def stages(self):
        again = {"again": Dataset(self.longer, reads=("right",), problems=20)}
        last = {"last": Fit("generator", ("again",), settings={"epochs": 2})}
        return super().stages() | again | last

    async def longer(self, episode):
        return [await episode.force("generator", row["text"]) for row in episode.info["right"][:1]]


class Blind(Searcher):
    needs = ()


class OnABranch(Reviser):
    async def play(self, episode, step):
        await self.solve(episode.branch(), 2)


class Helper(Reviser):
    async def respond(self, episode, draft): ...


class Unanchored(OnlineDpo):
    voices = SolvingMethod.voices
    credit = lambda self, turns, step: {}
"""


@pytest.fixture(autouse=True)
def _in_the_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(MANUAL + FURTHER)


def planned(results, name, changes=None):
    return plan_of(results, changes, arms={"own": {"method": f"mine.py:{name}"}}, rounds=1)


def in_family(family, results, **arms):
    changes = {"results_dir": str(results), "arms": arms, "rounds": 1}
    return make_plan(load_study([ROOT / "tests" / "pinned" / f"{family}.yaml"], changes))


def table(plan, name):
    return pd.read_csv(plan.folder / "tables" / f"{name}.csv")


def rollouts(plan, place=0):
    return read_rows(folders(plan, "train_round")[place] / "rollouts.parquet")


@pytest.mark.parametrize(("draft", "revision"), [("1", "7"), ("7", "1")])
def test_a_solver_critic_and_reviser_is_scored_on_the_revision(results, draft, revision):
    plan = planned(results, "Reviser")
    spec = plan.jobs[keys(plan, "generate_turns")[0]].spec()
    said = {
        "generator": says(draft),
        "critic": "<evaluate>hm</evaluate>",
        "reviser": says(revision),
    }
    samplers = {role: ScriptedSampler(lambda _, text=text: text) for role, text in said.items()}
    method, problems = spec.build(), {"p": Problem("p", "3 + 4?", "7", "SECRET")}
    assert method.samples == 4  # as in training
    responses = EvaluationRun(method, spec.roles, samplers, 1, 0).respond([problems["p"]], 2)
    rows = method.task.graded([response.row() for response in responses], problems)
    metrics = {metric.metric: metric.value for metric in method.task.metrics(rows, problems)}
    assert metrics["accuracy"] == metrics["sampled_accuracy"] == (revision == "7")
    assert json.loads(rows[0]["method_metrics"]) == {"first_turn_accuracy": draft == "7"}
    assert [turn["role"] for turn in rows[0]["turns"]] == list(said)
    assert said["critic"] in rows[0]["turns"][2]["heard"] and rows[0]["tokens"] == 7


def test_the_revision_reaches_the_report_and_generate(results, tmp_path):
    plan = planned(results, "Reviser")
    run(plan, through="report")
    assert {row["role"] for row in rollouts(plan) if row["advantages"]} == {
        *plan.snapshots[0].roles
    }
    scored = read_rows(plan.path(plan.snapshots[1].scores["arithmetic-test"] / "responses.parquet"))
    assert all(row["text"] == row["turns"][2]["said"] for row in scored)
    drafts = [r for r in scored if r["kind"] == "greedy"]
    task = plan.task.build()
    right = [
        task.grade(Problem("", "", r["answer"]), r["turns"][0]["said"]).correct for r in drafts
    ]
    own = table(plan, "results").query("metric == 'method_first_turn_accuracy' and split == 'test'")
    assert own.value.iloc[-1] == pytest.approx(sum(right) / len(right)) and own.low.notna().all()
    page = (plan.folder / "report" / "index.html").read_text()
    assert "first turn accuracy" in page and "<th>reviser</th>" in page

    (tmp_path / "q.csv").write_text("question\n" + "".join(f"{r['question']}\n" for r in drafts))
    settings = [f"results_dir={results}", "rounds=1", "arms={own: {method: 'mine.py:Reviser'}}"]
    cast = cast_of_study(SMOKE, settings, Selection())
    generate_file(tmp_path / "q.csv", tmp_path / "a.csv", cast, Columns(), 0, False)
    with (tmp_path / "a.csv").open() as written:
        assert [row["response"] for row in csv.DictReader(written)] == [r["text"] for r in drafts]


def test_a_method_judges_and_demonstrates_in_its_own_way(results):
    plan = planned(results, "Believer", {"policy.sft": None, "arms.own.policy.sft.steps": 2})
    run(plan, through="evaluate")
    counts = json.loads((folders(plan, "train_sft")[0] / "counts.json").read_text())
    assert counts["generator_rows"] == counts["critic_rows"] == counts["reviser_rows"] == 268
    for file in [*folders(plan, "generate_turns"), *folders(plan, "judge_turns")]:
        for row in read_rows(next(file.glob("*.parquet"))):
            assert row["critique"].startswith(f"<evaluate>p = {row['belief']:.3f}")
            assert ("correct" in row["critique"]) == (row["belief"] > 0.5)
    assert len(table(plan, "crossplay")) and "brier_score" in set(table(plan, "metrics").metric)


def test_a_method_states_its_loss(results):
    plan = planned(results, "OnlineDpo")
    run(plan)
    steps = pd.read_parquet(folders(plan, "train_round")[0] / "steps.parquet")
    first = steps[steps.metric == "logistic_loss"].iloc[0]  # the policy is still its reference
    assert first.value == pytest.approx(math.log(2), abs=1e-4)
    assert steps[steps.metric == "grad_norm"].value.max() > 0
    with pytest.raises(UserError, match="role whose voice has a `reference`"):
        run(planned(results, "Unanchored"))


def test_labelling_without_the_gold_stops_the_job(results):
    with pytest.raises(UserError, match="A branch never has"):
        run(planned(results, "OnABranch"))


def test_stages_run_in_order_and_any_arm_can_name_them(results):
    arms = YAML(typ="safe").load(code_blocks("responding.md", "yaml")[0])["arms"]
    plan = plan_of(results, arms=arms | {"twice": {"method": "mine.py:Twice"}}, rounds=1)
    run(plan, through="evaluate")
    start = {s.arm: s.policies["shared"] for s in plan.snapshots if s.round == 0}
    assert start["star"] == start["star-then-grpo"] != start["distilled"]
    right, _, again = (read_rows(f / "turns.parquet") for f in folders(plan, "generate_dataset"))
    assert all(dict(row["notes"])["correct"] for row in right)
    assert again and {row["problem_id"] for row in again} < {row["problem_id"] for row in right}
    fits = {arm: plan.jobs[weights.base.name].spec() for arm, weights in start.items()}
    assert (fits["twice"].settings.epochs, fits["twice"].settings.steps) == (2, None)
    assert fits["distilled"].datasets == fits["star"].datasets
    assert plan.jobs[fits["twice"].start.base.name].label == "twice seed 0 tuned"
    assert json.loads(plan.path(start["star"].base).with_name("counts.json").read_text())[
        "rows"
    ] == len(right)
    only = plan_of(results, arms=arms, rounds=1, only_arms=["star-then-grpo"])
    assert not run(only, through="generate")


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({"method": "mine.py:Helper"}, r"cotrain calls Helper.respond\(self, episode\)"),
        ({"method": "mine.py:Actor"}, "Actor needs an environment as data.source"),
        ({"method": "mine.py:Searcher"}, "Searcher needs a `retrieval` section"),
        ({"method": "mine.py:Star", "policy": {"model": "stage:own/tuned"}}, "depend on itself"),
        ({"method": "mine.py:Star", "policy": {"model": "stage:own/right"}}, "no Fit stage"),
        ({"method": "grpo", "policy": {"sft": {"data": "stage:a/b"}}}, "no arm's method declares"),
    ],
)
def test_a_mistake_is_named_when_the_study_is_planned(results, arm, message):
    with pytest.raises(UserError, match=message):
        plan_of(results, arms={"own": arm})


@pytest.mark.slow
def test_grpo_and_a_users_method_act(tmp_path):
    arms = {
        "flat": {"method": "flat"},
        "grpo": {"method": "grpo"},
        "own": {"method": "mine.py:Actor"},
    }
    plan = in_family("agents", tmp_path / "results", **arms)
    run(plan, through="report")
    assert len(keys(plan, "train_sft")) <= 1
    turns = pd.DataFrame(rollouts(plan, 1))
    turns["episode"] = turns.id.str.split("/generator").str[0]
    episodes = turns.groupby(["step", "problem_id", "episode"]).agg(
        reward=("reward", "sum"), advantages=("advantages", lambda own: {a for t in own for a in t})
    )
    assert (turns.groupby(["step", "episode"]).size() > 1).any() and episodes.reward.max() > 0
    for _, group in episodes.groupby(["step", "problem_id"]):
        expected = (group.reward - group.reward.mean()) / (group.reward.std() + 1e-4)
        assert [a for (a,) in group.advantages] == pytest.approx(list(expected), abs=1e-5)
    starts = table(plan, "metrics").query("round == 0 and metric == 'score' and split == 'test'")
    assert set(starts.arm) == set(arms) and set(starts.role) == {"executor"}
    assert starts.groupby("dataset").value.nunique().max() == 1  # one start, and one way to play


@pytest.mark.slow
def test_a_users_method_searches_and_grpo_does_without(tmp_path, model_folder):
    policy = {"model": str(model_folder), "sft": None}
    arms = {"own": {"method": "mine.py:Searcher"}, "grpo": {"method": "grpo"}}
    arms = {name: arm | {"policy": policy} for name, arm in arms.items()}
    plan = in_family("search", tmp_path / "results", **arms)
    run(plan, through="report")
    metrics = table(plan, "metrics").query("round == 1 and split == 'validation'")
    searches = metrics[metrics.metric == "searches"]
    assert dict(zip(searches.arm, searches.value, strict=True)) == {"own": 1, "grpo": 0}
    assert all("Doc 2(Title: " in row["prompt"] for row in rollouts(plan))

    blind = {"method": "mine.py:Blind", "policy": policy}
    with pytest.raises(UserError, match="'search' is not at hand"):
        run(in_family("search", tmp_path / "results", blind=blind))
