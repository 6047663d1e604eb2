"""The methods that search, with a tiny real model and a real index."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pandas as pd
import pytest

from cotrain.config.load import load_study
from cotrain.errors import UserError
from cotrain.pipeline.planner import make_plan
from cotrain.runtime.context import Context
from cotrain.runtime.toolbox import open_tools
from studies import ROOT, Killed, digests, folders, keys, kill_after_checkpoint, plan_of, run

TINY = {
    "data": {"source": "facts", "facts": {"people": 60}, "validation_size": 8, "test_size": 8},
    "policy.lab": {"layers": 1, "width": 32, "batch_size": 8, "max_steps": 150},
    "policy.lab.learning_rate": 1e-2,
    "policy.lab.cooldown_steps": 0,
    "train.steps_per_round": 3,
    "train.problems_per_step": 6,
    "train.loss.kl": 0.001,  # so that a step updates even if all its rewards are equal
    "arms.mars.options.bin_tokens": 24,  # so that a search fills two bins
    "evaluation.without_search": True,
    "compute.checkpoint_seconds": 0,
}
ARMS = ["search-r1", "arr", "mars"]


def search_plan(results, changes=None, **top_level):
    overrides = {"results_dir": str(results), "seeds": [0], "only_arms": ARMS, **top_level}
    study = load_study(
        [ROOT / "config/lab/search.yaml"], overrides | {"set": TINY | (changes or {})}
    )
    return make_plan(study)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    plan = search_plan(tmp_path_factory.mktemp("search"))
    run(plan, through="evaluate")
    return plan


@pytest.fixture
def started(finished, tmp_path):
    """A results folder with the index and the lab models."""
    for rule in ("prepare_data", "prepare_corpus", "build_index", "pretrain"):
        shutil.copytree(finished.store / rule, tmp_path / "store" / rule)
    return tmp_path


def rollouts(plan):
    return pd.concat(pd.read_parquet(f / "rollouts.parquet") for f in folders(plan, "train_round"))


@pytest.mark.slow
def test_every_arm_is_measured_with_and_without_search_and_its_dialogues_are_shown(finished):
    run(finished, through="report")
    metrics = pd.read_csv(finished.folder / "tables" / "metrics.csv")
    last = metrics[(metrics["round"] == 1) & (metrics.split == "test")]
    table = last[last.role == "reasoner"].pivot(index=["dataset", "arm"], columns="metric").value
    assert (table.searches > 0.5).all() and (table.em == table.accuracy).all()
    assert (table.retrieval_recall["facts-without-search"] == 0).all()
    assert len(table.f1.dropna()) == 6
    assert list(last.metric[last.role == "verifier"]) == ["own_f1"] * 2
    page = (finished.folder / "report" / "index.html").read_text()
    assert "<th>verifier</th>" in page and "&lt;search&gt;" in page and "Doc 1(Title: " in page


def test_later_turns_are_trained_in_the_context_that_was_sampled(finished):
    turns = rollouts(finished)
    assert set(turns.role) == {"reasoner", "verifier", "reader"}
    arr = pd.read_parquet(folders(finished, "train_round")[1] / "rollouts.parquet")
    arr = arr[arr.step == 1].set_index("id")
    later = arr[(arr.role == "reasoner") & arr.parent.isin(arr.index[arr.role == "verifier"])]
    assert len(later)
    for turn in later.itertuples():
        earlier = arr.loc[arr.parent[turn.parent]]
        context = [*earlier.prompt_ids, *earlier.token_ids]
        assert list(turn.prompt_ids[: len(context)]) == context
        assert len(turn.advantages) == len(turn.token_ids) and "<information>" in turn.prompt
    steps = pd.concat(
        pd.read_parquet(f / "steps.parquet") for f in folders(finished, "train_round")
    )
    assert 0 <= steps.value[steps.metric == "sampler_gap"].max() < 1e-4


@pytest.mark.parametrize(("place", "arm"), [(1, "arr"), (2, "mars")])
def test_a_killed_round_resumes_bit_for_bit(finished, started, monkeypatch, place, arm):
    plan = search_plan(started, only_arms=[arm])
    kill_after_checkpoint(monkeypatch, 2)
    with pytest.raises(Killed):
        run(plan)
    run(plan)
    assert digests(plan, "train_round") == [digests(finished, "train_round")[place]]


def test_training_stops_while_the_server_is_away_and_resumes_on_another(started, monkeypatch):
    local = search_plan(started, only_arms=["search-r1"])
    (model,), (data,) = folders(local, "pretrain"), folders(local, "prepare_data")

    def plan_at(url, results=started):
        remote = {"retrieval": {"url": url, "attempts": 2}, "policy.model": str(model / "policy")}
        return search_plan(results, remote, only_arms=["search-r1"])

    saved = Context.checkpoint_saved
    with serving(data / "corpus.jsonl", started) as (url, server):

        def save_and_lose_the_server(context, position):
            saved(context, position)
            server.kill()
            server.wait()

        monkeypatch.setattr(Context, "checkpoint_saved", save_and_lose_the_server)
        with pytest.raises(UserError, match="attempt 2 of 2") as failure:
            run(interrupted := plan_at(url))
    monkeypatch.undo()
    assert failure.value.may_pass()
    work = interrupted.entry(keys(interrupted, "train_round")[0]).work
    assert [part.name for part in work.glob("rollouts-*")] == ["rollouts-1.parquet"]

    with serving(data / "corpus.jsonl", started) as (url, _):
        run(resumed := plan_at(url))
        run(undisturbed := plan_at(url, started / "other"))
    assert keys(resumed, "train_round") == keys(interrupted, "train_round")
    assert digests(resumed, "train_round") == digests(undisturbed, "train_round")
    assert rollouts(resumed).prompt.str.contains("Doc 1").any()


@contextmanager
def serving(corpus, folder):
    command = [sys.executable, "-m", "cotrain.cli", "serve-retriever", "--corpus", corpus]
    command += ["--port", "0", "--method", "bm25"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            ready = (re.search(r"passages at (\S+)", line) for line in server.stderr)
            yield next(filter(None, ready))[1], server
        finally:
            server.kill()


def test_a_frozen_reader_plays_and_does_not_learn(started):
    frozen = {"arms.mars.roles.reader.policy": "reader", "arms.mars.policies.reader.frozen": True}
    plan = search_plan(started, frozen, only_arms=["mars"])
    assert [job.rule for job in run(plan)] == ["train_round"]
    assert [path.name for path in folders(plan, "train_round")[0].glob("policies/*")] == ["shared"]
    versions = rollouts(plan).groupby("role").policy_version.max()
    assert versions.to_dict() == {"reader": 0, "reasoner": 2}


def test_ablations_share_all_that_comes_before_their_rounds(tmp_path):
    ablated = {"method": "arr", "options": {"search_turns": 2, "bonus": 0, "process_advantage": 0}}
    plan = search_plan(tmp_path, {"arms.ablated": ablated}, only_arms=["arr", "ablated"])
    start, other_start = (s.generations for s in plan.snapshots if s.round == 0)
    assert start == other_start and len(keys(plan, "pretrain")) == 1
    assert len(keys(plan, "train_round")) == 2


def test_the_answerer_has_the_reasoners_weights_wherever_those_are(tmp_path):
    plan = search_plan(tmp_path, {"arms.arr.roles.reasoner.policy": "shared"}, only_arms=["arr"])
    policies = {name: role.policy for name, role in plan.snapshots[0].roles.items()}
    assert policies == {"reasoner": "shared", "verifier": "verifier", "answerer": "shared"}


def test_the_answerers_settings_retrain_nothing(tmp_path):
    plans = [search_plan(tmp_path, {"roles.answerer.max_new_tokens": n}) for n in (4, 5)]
    assert keys(plans[0], "train_round") == keys(plans[1], "train_round")
    assert keys(plans[0], "generate_turns") != keys(plans[1], "generate_turns")


def own_files(folder, model):
    """Two question sets on one corpus."""
    rows = ({"id": n, "contents": f'"town{n}"\nThe gate of town{n} is g{n}.'} for n in range(24))
    (folder / "corpus.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for name, numbers in (("east", range(12)), ("west", range(12, 24))):
        rows = (
            {
                "id": str(place),
                "question": f"which gate has town{n}",
                "golden_answers": [f"g{n}" if n % 12 else "unfindable", "NA"],
                "metadata": {"supporting_ids": [str(n)]},
            }
            for place, n in enumerate(numbers)
        )
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    merged = {"west": {"source": str(folder / "west.jsonl")}}
    return {
        "data": {"source": str(folder / "east.jsonl"), "merge": merged},
        "data.test_size": 2,
        "data.validation_size": 1,
        "retrieval": {"corpus": str(folder / "corpus.jsonl"), "method": "bm25"},
        "policy.model": str(model),
        "policy.sft": {"steps": 5, "batch_size": 4},
        "evaluation.without_search": False,
    }


def test_own_sets_are_merged_taught_and_reported_apart(finished, tmp_path):
    model = folders(finished, "pretrain")[1] / "policy"
    plan = search_plan(tmp_path, own_files(tmp_path, model), only_arms=["arr"])
    run(plan, through="evaluate")
    (taught,) = folders(plan, "train_sft")
    counts = json.loads((taught / "counts.json").read_text())
    training = pd.read_parquet(folders(plan, "prepare_data")[-1] / "train.parquet")
    grounded = (training.answer != "unfindable").sum()
    assert counts["reasoner_rows"] == counts["verifier_rows"] == counts["answerer_rows"] == grounded
    assert counts["dropped_ungrounded"] == 18 - grounded > 0
    metrics = pd.read_csv(plan.folder / "tables" / "metrics.csv")
    sizes = metrics[(metrics.metric == "em") & (metrics.split == "test")].groupby("dataset").n.max()
    assert sizes.to_dict() == {"east+west": 4, "east+west/east": 2, "east+west/west": 2}


@pytest.mark.parametrize(("batch_size", "exhausted"), [(2, False), (8, True)])
def test_sft_goes_on_until_it_has_enough_dialogues(finished, tmp_path, batch_size, exhausted):
    settings = own_files(tmp_path, folders(finished, "pretrain")[1] / "policy")
    passages = (tmp_path / "corpus.jsonl").read_text().splitlines()
    (tmp_path / "corpus.jsonl").write_text("\n".join(passages[1::4]))
    settings["policy.sft"] = {"steps": 1, "batch_size": batch_size}
    plan = search_plan(tmp_path, settings, only_arms=["arr"])
    run(plan, through="sft")
    (taught,) = folders(plan, "train_sft")
    counts = json.loads((taught / "counts.json").read_text())
    training = pd.read_parquet(folders(plan, "prepare_data")[-1] / "train.parquet")
    findable = [answer in {f"g{n}" for n in range(1, 24, 4)} for answer in training.answer]
    tried = 18 - counts["problems_not_needed"]
    assert counts["reasoner_rows"] == sum(findable[:tried]) == tried - counts["dropped_ungrounded"]
    assert tried > batch_size and (tried == 18) == exhausted
    assert exhausted or counts["reasoner_rows"] >= batch_size
    if exhausted:
        assert f"only {sum(findable)} of 18 training" in (taught / "log.txt").read_text()


def test_mars_can_run_python_in_the_sandbox(tmp_path, bubblewrap):
    plan = search_plan(tmp_path, {"arms.mars.options.tools.python": "a script"})
    key = keys(plan, "train_round")[2]
    toolbox = plan.jobs[key].spec().toolbox.model_copy(update={"search": None})
    with open_tools(toolbox, plan, lambda role: None) as tools:
        (printed,), (failed,) = tools["python"](["print(6 * 7)", "1 / 0"])
    assert printed.strip() == "42" and "ZeroDivisionError" in failed


def test_a_tool_is_an_input_of_the_arms_that_call_it(tmp_path):
    def rounds(source):
        (tmp_path / "tools.py").write_text(source)
        changes = {"tools.add": f"{tmp_path}/tools.py:add", "arms.mars.options.tools.add": "a sum"}
        plan = search_plan(tmp_path, changes)
        return plan, keys(plan, "train_round")

    edited, after = rounds("def add(text): return 'edited'")
    plan, before = rounds(
        "def add(text):\n    return text and str(sum(map(int, text.split()))) or 0"
    )
    assert before[:2] == after[:2] and before[2] != after[2]
    assert keys(plan, "pretrain") == keys(edited, "pretrain")

    toolbox = plan.jobs[before[2]].spec().toolbox.model_copy(update={"search": None})
    with open_tools(toolbox, plan, lambda role: None) as tools:
        assert tools["add"](["1 2", "5"]) == [["3"], ["5"]]
        with pytest.raises(UserError, match=r"tools\.add: it must return a text"):
            tools["add"]([""])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"arms.alone.method": "grpo"}, "the lab model learns to search"),
        ({"roles.planner": {}}, "roles.planner: unknown role"),
        ({"roles.reader.prompt": "{passages}"}, "the prompt must contain {purpose}"),
        ({"roles.reasoner.prompt": "{question} {response}"}, "{response} cannot be filled in"),
        ({"arms.arr.train.cycle": [{"learn": ["answerer"]}]}, "plays in evaluation alone"),
        ({"policy.sft.data": "mix"}, "sft.data: leave it out"),
        ({"arms.mars.options.tools.add": "x"}, "'add' is not under `tools`"),
        ({"tools.answer": "tools.py:f"}, "<answer> already has a meaning"),
        ({"tools.add": "tools.py"}, "tools.add: write it as FILE.py:FUNCTION"),
        ({"tools.add": f"{__file__}:absent"}, "defines no function 'absent'"),
        ({"data.merge.nq.source": "nq"}, "facts cannot be combined"),
    ],
)
def test_mistakes_show_before_any_job(tmp_path, changes, message):
    with pytest.raises(UserError, match=re.escape(message)):
        search_plan(tmp_path, changes, only_arms=None)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"arms.grpo.method": "arr"}, "arr needs a `retrieval` section"),
        ({"evaluation.without_search": True}, "the study has no `retrieval`"),
        ({"retrieval.corpus": "wiki-18"}, "arithmetic has nothing to search for"),
    ],
)
def test_mistakes_in_a_study_that_does_not_search(tmp_path, changes, message):
    with pytest.raises(UserError, match=re.escape(message)):
        plan_of(tmp_path, changes)
