from cotrain.config.load import load_study
from cotrain.pipeline.arms import resolve_arms
from cotrain.pipeline.plan_task import plan_task
from studies import SMOKE, keys, plan_of

GRID = {
    "method": "tango",
    "options": {"alpha": {"end": None}},
    "sweep": {
        "options.alpha.start": [0.1, 1],
        "verifier": {"same": {}, "wide": {"policies.evaluator.lab.width": 48}},
    },
}


def arms_of(**overrides):
    study = load_study([SMOKE], overrides)
    arms = resolve_arms(study, plan_task(study, []), [])
    return {arm.name: arm for arm in arms if arm.selected}


def test_a_grid_expands_into_arms():
    arms = arms_of(arms={"t": GRID})
    assert list(arms) == ["t+0.1+same", "t+0.1+wide", "t+1+same", "t+1+wide"]
    last = arms["t+1+wide"]
    assert last.built.keyed_options(1) == {"alpha": {"start": 1, "end": None}}
    assert [policy.lab.width for policy in last.policies.values()] == [32, 48]
    assert last.levels == {"options.alpha.start": "1", "verifier": "wide"}


def test_only_arms_names_a_whole_grid_or_one_of_its_arms():
    arms = {"t": GRID, "g": {"method": "grpo", "sweep": {"policy.sft": [None]}}}
    assert list(arms_of(arms=arms, only_arms="g,t+1+same")) == ["t+1+same", "g+null"]


def test_arms_share_their_common_stages_also_with_an_arm_written_by_hand(tmp_path):
    by_hand = {"method": "tango", "options": {"alpha": {"end": None, "start": 1}}}
    plan = plan_of(tmp_path, arms={"t": GRID, "mine": by_hand})
    counts = [len(keys(plan, rule)) for rule in ("pretrain", "train_sft", "train_round")]
    assert counts == [2, 2, 4 * 2]
