"""Methods, tasks and rewards from a user's file, as docs/extending.md has them."""

import os

import pandas as pd
import pytest

from cotrain import api
from cotrain.commands.cast import cast_of_model
from cotrain.commands.generate import generate_file
from cotrain.config.data import Columns
from cotrain.core.turns import Completion
from cotrain.core.user_code import UserCode
from cotrain.errors import UserError
from cotrain.store.parquet import read_rows
from launch import BIN, call
from manual import code_blocks
from studies import ROOT, Killed, digests, folders, keys, kill_after_checkpoint, plan_of, run

METHOD, VOICES, TASK = code_blocks("extending.md", "python")
(REWARD,) = code_blocks("rewards.md", "python")

REVISER = f"""
from cotrain.api import SolvingMethod, Voice, by_problem, outcome_advantages

{VOICES}

class Reviser(SolvingMethod):
    roles = ("generator", "reviser")
    own_voices = own_voices
    seen = 0

    async def play(self, episode, step):
        (draft,) = await self.solve(episode, 1)
        turns = await episode.ask("reviser", 4, parent=draft, fields={{"draft": draft.text}})
        await self.label(episode, turns)
        for place, turn in enumerate(turns):
            turn.rewards = {{"outcome": turn.notes["correct"], "bonus": place * self.seen}}

    def credit(self, turns, step):
        self.seen += 1
        return outcome_advantages([turn for turn in turns if turn.parent], by_problem)

    def state(self):
        return {{"seen": self.seen}} if self.seen else {{}}

    def restore(self, state):
        self.seen = state["seen"]
"""


@pytest.fixture(autouse=True)
def _in_the_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planned(results, text, changes=None, **arm):
    (results.parent / "mine.py").write_text(text)
    return plan_of(results, changes, arms={"own": arm}, rounds=1)


def rollouts(plan, role):
    rows = read_rows(folders(plan, "train_round")[0] / "rollouts.parquet")
    return [row for row in rows if row["role"] == role]


@pytest.mark.slow
def test_the_tutorial(tmp_path, results):
    assert METHOD.count("\n") <= 60
    (tmp_path / "gatekeeper.py").write_text(METHOD)
    (tmp_path / "gatekeeper.yaml").write_text(code_blocks("extending.md", "yaml")[0])
    in_advance = {"study": "gatekeeper", "only_arms": ["grpo", "gatekeeper"]}
    arm = {"method": "gatekeeper.py:Gatekeeper", "options": {"fee": 0.2, "critiques": 2}}
    plan = plan_of(results, {"arms.gatekeeper": arm}, **in_advance)
    run(plan, through="evaluate")  # here, to spare the commands below a process for each job
    (script,) = code_blocks("extending.md", "bash")
    path = {"PATH": f"{BIN}:{os.environ['PATH']}"}
    output = call(["bash", "-ec", script], tmp_path, env=os.environ | path)
    assert "[evaluator] reward" in output and "fee" in output
    assert "gatekeeper" in (results / "gatekeeper/report/index.html").read_text()
    training = pd.read_csv(results / "gatekeeper/tables/training.csv")
    assert "retried" in set(training.metric)

    rows = read_rows(
        results / "gatekeeper/runs/gatekeeper/seed-0/round-1/training/rollouts.parquet"
    )
    turns = {(row["step"], row["id"]): row for row in rows}
    for (step, name), critique in turns.items():
        if critique["role"] == "evaluator":
            verdict = api.parse_verdict(critique["text"])
            stem, place = critique["parent"].rsplit(".", 1)
            final = turns[step, f"{stem}.{(int(place) + (not verdict)) % 4}"]
            expected = final["reward"] - {True: 0, False: 0.2, None: 1.2}[verdict]
            other = turns[step, f"{name[:-1]}{1 - int(name[-1])}"]
            assert critique["reward"] == pytest.approx(expected)
            assert critique["advantages"][0] == pytest.approx(expected - other["reward"])


def test_all_that_is_offered_is_documented():
    page = "".join(
        (ROOT / "docs" / f"{n}.md").read_text() for n in ("extending", "responding", "python")
    )
    assert [name for name in api.__all__ if name not in page] == []


def test_a_role_and_state_of_its_own_survive_a_kill_and_an_edit(tmp_path, results, monkeypatch):
    changes = {"compute.checkpoint_seconds": 0}
    plan = planned(results, REVISER, changes, method="mine.py:Reviser")
    run(plan)
    undisturbed, revisions = digests(plan, "train_round"), rollouts(plan, "reviser")
    assert all("<think>" in row["prompt"] and "{" not in row["prompt"] for row in revisions)
    assert dict(revisions[-1]["rewards"])["bonus"] == 3 * 2

    (tmp_path / "mine.py").write_text("raise SystemExit")
    kill_after_checkpoint(monkeypatch, 2)
    with pytest.raises(Killed):
        run(plan, rerun=keys(plan, "train_round"))
    run(plan)
    assert digests(plan, "train_round") == undisturbed

    edited = planned(results, REVISER.replace("place *", "-place *"), method="mine.py:Reviser")
    assert keys(edited, "train_sft") == keys(plan, "train_sft")
    assert keys(edited, "train_round") != keys(plan, "train_round")


COUNTING = REVISER.partition("    def state")[0].replace(
    "self.seen += 1", "turns[0].notes |= {'seen': self.seen, 'never': float('nan')}; self.seen += 1"
)


def test_a_method_without_a_state_remembers_from_round_to_round(results):
    (results.parent / "mine.py").write_text(COUNTING)
    plan = plan_of(results, arms={"own": {"method": "mine.py:Reviser"}})
    run(plan)
    rows = [row for f in folders(plan, "train_round") for row in read_rows(f / "steps.parquet")]
    assert [row["value"] for row in rows if row["metric"] == "seen"] == [0, 1, 2, 3, 4, 5]
    assert "never" not in {row["metric"] for row in rows}


def test_a_state_that_cannot_be_saved_costs_one_step(results):
    plan = planned(
        results, REVISER.replace('{"seen": self.seen}', '{"seen": {1}}'), method="mine.py:Reviser"
    )
    with pytest.raises(UserError, match="of the type set, which JSON cannot hold"):
        run(plan)
    assert not list(folders(plan, "train_round")[0].glob("work/steps-*"))


def test_an_option_needs_no_default(tmp_path):
    arm = {"method": "mine.py:Gatekeeper", "options": {"fee": 0.5}}
    plan = planned(tmp_path / "results", METHOD.replace("float = 0.1", "float"), **arm)
    assert plan.jobs[keys(plan, "train_round")[0]].spec().build().options.fee == 0.5


def test_a_tasks_truth_stays_out_of_votes_and_checks_what_sft_teaches():
    task = UserCode(name="Anagram", source=TASK).load()()
    problem = api.Problem("p", "enlist", "listen|silent", "Shuffle them.")
    said = [Completion(f"<answer>{a}</answer>", "stop") for a in ("listen", "silent", "x", "x")]
    assert task.answer_clusters(problem, said) == [[2, 3], [0], [1]]
    with pytest.raises(UserError, match="marks wrong"):
        task.demonstration(problem)


def test_a_tasks_helper_cannot_take_a_name_that_cotrain_calls(tmp_path, results):
    (tmp_path / "rows.csv").write_text("question,answer\n")
    (tmp_path / "mine.py").write_text(f"{TASK}\n    def grade(self, word): ...\n")
    with pytest.raises(UserError, match="cotrain uses the name `grade`"):
        plan_of(results, data={"source": "rows.csv", "task": "mine.py:Anagram"})


def test_a_reward_is_added_to_the_methods(results):
    plan = planned(results, REWARD, method="ttrl", rewards={"generator": "mine.py:brevity"})
    run(plan)
    for row in rollouts(plan, "generator"):
        parts = dict(row["rewards"])
        assert parts["own"] == -0.01 * len(row["text"].split())
        assert row["reward"] == pytest.approx(parts["outcome"] + parts["own"])
    assert keys(plan, "train_round") != keys(planned(results, "", method="ttrl"), "train_round")


def test_a_task_grades_training_and_evaluation(tmp_path, results, model_folder):
    rows = [f"a: {n // 5} + {n % 5} b: - 1,0|1|2\n" for n in range(25)]
    (tmp_path / "words.csv").write_text("question,answer\n" + "".join(rows))
    (tmp_path / "mine.py").write_text(TASK)
    plan = plan_of(
        results,
        {"roles.generator.prompt": "{question} "},
        data={"source": "words.csv", "task": "mine.py:Anagram"},
        policy={"model": str(model_folder)},
        arms={"own": {"method": "grpo"}},
        rounds=1,
    )
    run(plan, through="evaluate")
    scored = (read_rows(folder / "responses.parquet") for folder in folders(plan, "score_turns"))
    grades = [(row["text"], row["correct"]) for rows in scored for row in rows]
    grades += [(row["text"], row["reward"] == 100) for row in rollouts(plan, "generator")]
    for text, right in grades:
        assert right == (["", *api.blocks(text, "answer")][-1] in ("0", "1", "2"))
    assert {right for _, right in grades} == {True, False}


@pytest.mark.parametrize(
    ("text", "arm", "named"),
    [
        (METHOD, {"method": "mine.py"}, "write it as FILE.py:CLASS"),
        (METHOD, {"method": "mine.py:Gate"}, "defines no class 'Gate'"),
        (f"\nimport absent\n{METHOD}", {}, "mine.py, line 2: ModuleNotFoundError"),
        ("class Gatekeeper: ...", {}, "subclass of cotrain.api.SolvingMethod"),
        (METHOD.replace("def credit", "def blame"), {}, "must define `credit`"),
        (METHOD.replace('"evaluator")', '"coach")'), {}, "'coach' in `own_voices`"),
        (METHOD.replace('("generator", "evaluator")', '("generator")'), {}, "must be a tuple"),
        (
            "from pydantic import BaseModel\n"
            + METHOD.replace("SolvingMethod.Options", "BaseModel"),
            {},
            "subclass of SolvingMethod.Options",
        ),
        (METHOD.replace("float = 0.1", "float"), {}, "options.fee: this key is required"),
        (METHOD, {"options": {"fees": 1}}, "did you mean 'fee'"),
        (REWARD, {"method": "grpo", "rewards": {"generater": "mine.py:brevity"}}, "'generator'"),
        (
            REWARD,
            {"method": "prime", "rewards": {"scorer": "mine.py:brevity"}},
            "no role that learns",
        ),
    ],
)
def test_mistakes_show_before_any_job(tmp_path, text, arm, named):
    with pytest.raises(UserError, match=named):
        planned(tmp_path / "results", text, **{"method": "mine.py:Gatekeeper", **arm})


@pytest.mark.parametrize(
    ("text", "arm", "named"),
    [
        (
            METHOD.replace("return advantages |", "return dict.fromkeys(solutions, [1.0]) |"),
            {"method": "mine.py:Gatekeeper"},
            "values, one a token",
        ),
        (REVISER.replace('{"draft"', '{"darft"'), {"method": "mine.py:Reviser"}, "has {draft}"),
        (
            REVISER.replace('"reviser", 4', '"reviser", 1'),
            {"method": "mine.py:Reviser", "train": {"labels": "vote"}},
            "two or more solutions",
        ),
        (
            REVISER.replace(" if turn.parent", ""),
            {"method": "mine.py:Reviser", "train": {"labels": "vote"}},
            "leave out the turns of 'voter'",
        ),
        (
            "def nothing(problem, response): ...",
            {"method": "grpo", "rewards": {"generator": "mine.py:nothing"}},
            "must return a finite number, not None",
        ),
        (
            "def vast(problem, response): return 1e200",
            {"method": "grpo", "rewards": {"generator": "mine.py:vast"}},
            r"not 1e\+200; the limit is",
        ),
        *(
            (
                REVISER.replace("place * self.seen", f"{value} if place == 1 else 0"),
                {"method": "mine.py:Reviser"},
                "the reward 'bonus' of .*reviser.1 must be a finite number",
            )
            for value in ("float('nan')", "None", "1e200", "'1'")
        ),
        (
            METHOD.replace('"retried": not verdict', '"retried": None'),
            {"method": "mine.py:Gatekeeper"},
            "the note 'retried'",
        ),
        (
            METHOD.replace(
                "return advantages |",
                "return {t: [float('nan')] * len(a) for t, a in advantages.items()} |",
            ),
            {"method": "mine.py:Gatekeeper"},
            "the advantage nan",
        ),
    ],
)
def test_values_that_would_spoil_the_gradient_stop_the_round(results, text, arm, named):
    with pytest.raises(UserError, match=named):
        run(planned(results, text, **arm))


def test_generate_gives_a_task_the_further_columns(tmp_path, model_folder):
    (tmp_path / "mine.py").write_text(TASK.replace("problem.answer", 'problem.columns["also"]'))
    (tmp_path / "q.csv").write_text("question,answer,also,response\nq,x,it,<answer>it</answer>\n")
    plan = plan_of(
        tmp_path,
        data={"source": "q.csv", "task": "mine.py:Anagram"},
        policy={"model": str(model_folder)},
    )
    cast = cast_of_model(str(model_folder), False, 0)
    cast.method.task = plan.task.build()
    generate_file(tmp_path / "q.csv", tmp_path / "a.csv", cast.limited(2), Columns(), 0, True)
    assert list(pd.read_csv("a.csv").correct) == [True]
