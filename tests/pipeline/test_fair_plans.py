"""A plan compares like with like, and holds no arm that is sure not to learn."""

import pytest

from cotrain.errors import UserError
from studies import keys, plan_of

TEACHER = {"teacher": {"model": "t", "url": "http://127.0.0.1:1/v1"}}
OWN_VERIFIER = {"evaluator": {"prompt": "Check {question} by {steps}"}}


def real_plan(folder, arms, source="gsm8k", critiques=None, **data):
    policy = {"model": "owner/name", "sft": {"data": "mix", "critiques": critiques or {}}}
    return plan_of(folder, data={"source": source, **data}, policy=policy, arms=arms)


def start(plan, arm, role):
    first = next(snapshot for snapshot in plan.snapshots if snapshot.arm == arm)
    return first.policies[first.roles[role].policy]


@pytest.mark.parametrize("critiques", [None, TEACHER])
def test_every_method_starts_from_one_generator(tmp_path, critiques):
    methods = [
        "sft",
        "grpo",
        "selfplay-1to1",
        "selfplay-1toN",
        "tango",
        "ttrl",
        "mae",
        "prime",
        "cooper",
        "spin",
        "magrpo",
    ]
    arms = {name: {"method": name} for name in methods}
    arms["own-verifier"] = {"method": "tango", "roles": OWN_VERIFIER}
    arms["judged"] = {"method": "tango", "train": {"labels": "judge"}}
    plan = real_plan(tmp_path, arms, critiques=critiques)
    assert len({start(plan, arm, "generator") for arm in arms}) == 1
    for arm, wording in (("tango", "Check each step"), ("own-verifier", "Check {question}")):
        lessons = plan.jobs[start(plan, arm, "evaluator").base.name].spec()
        assert lessons.prompts["evaluator"].text.startswith(wording)
        written = plan.jobs[lessons.critiques.name].spec()
        assert written.stepwise or written.settings.teacher.prompt.startswith(wording)


def test_a_team_of_programmers_starts_from_the_same_generator_as_one_alone(tmp_path):
    (source := tmp_path / "programs.jsonl").write_text("{}")
    arms = {name: {"method": name} for name in ("grpo", "magrpo")}
    plan = real_plan(tmp_path, arms, str(source), task="code")
    assert start(plan, "magrpo", "generator") == start(plan, "grpo", "generator")


def test_weights_that_also_verify_are_taught_the_verifiers_own_prompt(tmp_path):
    roles = {role: {"policy": "shared"} for role in ("generator", "evaluator")}
    plan = real_plan(tmp_path, {"a": {"method": "tango", "roles": roles}})
    assert plan.jobs[start(plan, "a", "generator").base.name].spec().prompts["evaluator"].stepwise


def house(**options):
    return {"data": {"source": "house"}, "roles": {}, "policy": {"model": "lab"}} | {
        "arms": {"a": {"method": "multi2", "options": options}}
    }


def one(method, **arm):
    return {"arms": {"a": {"method": method, **arm}}}


def warming(steps):
    phases = {"warmup": [{"learn": ["evaluator"], "steps": steps}]}
    return one("selfplay-1to1", train=phases)


def decaying(steps, method="grpo", policy="shared", **options):
    return one(method, options=options, policies={policy: {"optimizer": {"decay_steps": steps}}})


# The study has two rounds of three steps, and four samples a problem.
@pytest.mark.parametrize(
    ("possible", "futile", "message"),
    [
        (house(critic_warmup=5), house(critic_warmup=6), "critic_warmup: it takes all 6 steps"),
        (house(online={"after_rounds": 1}), house(online={"after_rounds": 2}), "after_rounds"),
        (warming(5), warming(6), "before the first in which 'generator' learns"),
        (
            one("tango", options={"warmup_steps": 0, "generator_steps": 7}),
            one("tango", train={"count": None}),
            "before the first in which 'generator' learns",
        ),
        (decaying(4), decaying(3), "decay_steps: the learning rate is zero before round 2"),
        (
            decaying(1, "tango", "evaluator"),
            decaying(3, "tango", "generator"),
            r"policies\.generator\.optimizer\.decay_steps",
        ),
        (
            one("grpo", options={"rewards": {"right": 0}}),
            one("grpo", options={"rewards": {"right": 0, "block": 0}}),
            "rewards: all are 0",
        ),
        (
            one("prime", options={"min_accuracy": 0.3, "max_accuracy": 0.5}),
            one("prime", options={"min_accuracy": 0.3, "max_accuracy": 0.4}),
            "no share of 4 samples",
        ),
    ],
)
def test_settings_that_rule_out_learning_are_refused(tmp_path, possible, futile, message):
    assert len(keys(plan_of(tmp_path, **possible), "train_round")) == 2
    with pytest.raises(UserError, match=message):
        plan_of(tmp_path, **futile)


def test_an_arm_that_does_not_train_now_may_need_a_longer_run(tmp_path):
    arms = warming(6)["arms"] | {"b": {"method": "grpo"}}
    assert len(keys(plan_of(tmp_path, arms=arms, only_arms=["b"]), "train_round")) == 2
    assert not keys(plan_of(tmp_path, arms=arms, rounds=0), "train_round")


@pytest.mark.parametrize(
    ("source", "others", "name"),
    [
        ("hotpot/train.jsonl", [], "hotpot"),
        ("hotpot/train/Train-00000-of-00002.parquet", [], "hotpot"),
        ("hotpot/train.jsonl", ["hotpot"], "data"),
        ("train.jsonl.gz", [], "data"),
        ("../dev.csv", [], "data"),
        ("sums_train.csv", [], "sums"),
        ("hotpot/trains.csv", [], "trains"),
    ],
)
def test_a_data_set_is_not_named_after_a_split(tmp_path, monkeypatch, source, others, name):
    (file := tmp_path / "here" / source).parent.mkdir(parents=True, exist_ok=True)
    file.write_text("question,answer")
    monkeypatch.chdir(tmp_path / "here")
    changes = {f"evaluation.datasets.{other}": {"source": source} for other in others}
    plan = plan_of(tmp_path, changes, data={"source": source}, policy={"model": "owner/name"})
    assert next(iter(plan.snapshots[0].scores)) == f"{name}-validation"
