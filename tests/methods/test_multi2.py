"""Agents that follow scripts in the lab's world."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotrain.config.training import Train
from cotrain.core.problem import Problem
from cotrain.core.schedule import Step
from cotrain.core.segments import Move, Segment, View
from cotrain.errors import UserError
from cotrain.methods.base import Method
from cotrain.methods.multi2 import Flat, Multi2
from cotrain.runtime.responses import EvaluationRun
from cotrain.tasks.agents.metrics import measure
from cotrain.tasks.agents.moves import read_move, write_move
from cotrain.tasks.agents.task import AgentTask
from cotrain.tasks.lab.house import HouseTask
from houses import TASK, Houses, Speaker, roles_of, tools_of, variation
from scripted import played_turns

NAME, SOURCE, TARGET = variation(source_closed=True)
PLAN = [f"take apple from {SOURCE}", f"put apple in {TARGET}"]
TAKE = [f"go {SOURCE}; False", f"open {SOURCE}; False", "take apple; True"]
PUT = [f"go {TARGET}; False", "put apple; False"]  # the world ends the episode, whatever the flag
STEP = Step(1, ["planner", "executor"], {}, 0)
VIEW = View("at door")


def examined(plan, actions, max_steps=20, houses=None, problems=1, samples=0):
    levels = TASK.levels(["executor", *["planner"] * bool(plan)])
    samplers = {"planner": Speaker(*plan), "executor": Speaker(*actions)}
    method = Method.of(HouseTask(), Train(max_steps=max_steps), {})
    evaluation = EvaluationRun(method, roles_of(levels), samplers, 1, 0, tools_of(houses))
    responses = evaluation.respond([Problem(str(n), NAME) for n in range(problems)], samples)
    return [response.row() for response in responses]


def method_of(kind=Multi2, stored=(), **options):
    method = kind(TASK, 2, kind.Options(**options))
    method.segments = stored
    return method


def played(method, plan=("",), actions=("",), step=STEP):
    samplers = {"planner": Speaker(*plan), "executor": Speaker(*actions)}
    return played_turns(
        lambda episode: method.play(episode, step),
        method.select_problems([Problem("p", NAME)] * bool(method.options.online), step),
        roles_of(TASK.levels(method.roles)),
        samplers,
        temperature=1,
        seed=0,
        tools=tools_of(),
    )


def of(turns, role):
    return [turn for turn in turns if turn.role == role]


def context(completion):
    return "".join(map(chr, completion.prompt_ids))


def facts(row, *names):
    return tuple(row[name] for name in names)


@pytest.mark.parametrize(
    ("level", "said", "text", "hands_back"),
    [
        ("low", "<action>go box; True</action>", "go box", True),
        ("low", "<action> go\nbox ; tRUE. </action>", "go box", True),
        ("low", "<action>go box;false</action>", "go box", False),
        ("low", "<action>go box</action>", "go box", False),
        ("low", "<action>say a; True; False</action>", "say a; True", False),
        ("flat", "<action>go box; True</action>", "go box; True", False),
        ("low", "<action>; True</action>", None, None),
        ("low", "<action>go box; True", None, None),
        ("high", "<subtask> </subtask>", None, None),
    ],
)
def test_reading_a_move(level, said, text, hands_back):
    assert read_move(level, VIEW, said) == (text and Move(VIEW, text, 0, hands_back))


@given(st.lists(st.text("ab;,.TrueFals", min_size=1), min_size=1).map(" ".join), st.booleans())
def test_what_is_written_reads_back(text, hands_back):
    move = Move(VIEW, text, 0, hands_back)
    assert read_move("low", VIEW, write_move("low", move)) == move


def test_an_observation_is_cut_to_its_words_and_cannot_pass_for_a_move():
    shown = AgentTask(observation_words=2).show(View("<action>win</action>\n\tb c", ("x", "y")))
    assert shown == "\nActions: x; y\nObservation: (action)win(/action) b\n"


def test_the_planner_sees_the_task_and_each_executor_only_its_subtask():
    turns = played(method_of(online={}), PLAN, TAKE + PUT)
    assert context(of(turns, "planner")[-1].completion) == (
        f"move apple from {SOURCE} to {TARGET} \nObservation: at door\n<subtask>{PLAN[0]}</subtask>"
        f"\nActions: go {SOURCE}; open {SOURCE}; take apple\nObservation: take done\n<subtask>"
    )
    assert context(of(turns, "executor")[-1].completion) == (
        f"{PLAN[1]} \nObservation: take done\n<action>{PUT[0]}</action>"
        f"\nObservation: {TARGET} open\n<action>"
    )
    assert len({turn.id for turn in turns}) == len({turn.sample for turn in turns}) == 7


def test_invalid_and_unparsed_turns_cost_a_step_and_are_counted():
    (row,) = examined(["hm...", *PLAN], ["fly; False", "er...", *TAKE, *PUT])
    assert facts(row, "correct", "steps", "invalid_actions", "unparsed_turns") == (True, 8, 1, 2)
    assert [move.get("move") for move in row["moves"][:4]] == [None, PLAN[0], "fly", None]


@pytest.mark.parametrize(
    ("last", "steps", "overflow"), [("wait; True", 4, False), ("wait; False", 10, True)]
)
def test_an_episode_that_is_cut_short_keeps_its_score(last, steps, overflow):
    houses = Houses()
    (row,) = examined(PLAN, [*TAKE, last], 4 if last.endswith("True") else 50, houses)
    assert facts(row, "score", "correct", "overflow") == (0.5, False, overflow)
    assert row["steps"] == steps and row["restarts"] == 0 and not houses.open


def test_a_flat_agent_has_the_whole_task_and_no_flag():
    (row,) = examined([], [action.split(";")[0] for action in TAKE + PUT])
    assert facts(row, "correct", "steps") == (True, 5)


def test_no_more_episodes_run_than_the_pool_holds_and_every_one_counts():
    houses = Houses(capacity=1)
    rows = examined([*PLAN, "x"], [*TAKE, *PUT, "wait; True"], 6, houses, problems=4, samples=1)
    values = {metric.metric: (metric.value, metric.n) for metric in measure(rows)}
    assert houses.most == 1 and len(rows) == 8
    assert values["score"] == values["success"] == values["accuracy"] == (0.25, 4)
    assert values["steps"] == (5.75, 4) and values["sampled_score"] == (0, 4)


def test_a_remembered_segment_meets_the_very_context_that_was_played():
    method = method_of(online={}, planner_learns=True)
    fresh = played(method, PLAN, TAKE + PUT)
    method.credit(fresh, STEP)
    again = method_of(online={}, planner_learns=True)
    again.restore(json.loads(json.dumps(method.state())))
    stored = [turn for turn in played(again, PLAN, TAKE + PUT) if turn.completion.stored]

    def told(turns):
        return sorted((context(t.completion), t.completion.token_ids, t.reward) for t in turns)

    assert told(stored) == told(fresh)
    assert [turn.reward for turn in of(fresh, "planner")] == [0.5, 0.5]
    assert [turn.reward for turn in of(fresh, "executor")] == [0, 0, 1, 0, 1]


def test_only_a_segment_that_is_cut_off_looks_past_its_end():
    method = method_of(online={"max_steps": 4, "keep_unrewarded": 1})
    first, second, handed_back, cut = of(played(method, PLAN, TAKE + PUT), "executor")
    assert first.transition.following is second.completion
    assert handed_back.transition.following is None and cut.reward == 0
    assert context(cut.transition.following).endswith(f"Observation: {TARGET} open\n<action>")


def test_unrewarded_segments_are_not_learned_from():
    method = method_of(online={"max_steps": 5, "keep_unrewarded": 0})
    turns = played(method, PLAN, [*TAKE, "wait; True"])
    method.credit(turns, STEP)
    assert sum(turn.transition is not None for turn in turns) == 3
    assert len(method.state()["executor"]) == 1


def segment(goal, moves=1, level="low"):
    return Segment(level, goal, (Move(VIEW, "wait", 1, True),) * moves)


def test_weights_are_exponential_and_capped_and_wait_for_the_critic():
    method = method_of(stored=[segment("a", 4), segment("b", level="high")], critic_warmup=1)
    turns = played(method)
    for turn, advantage in zip(turns, (0, 0.1, -0.2, 90), strict=True):
        turn.values = 0.5 + advantage, 0.5
    assert method.credit(turns, STEP) == {}
    weights = method.credit(turns, Step(2, ["executor"], {}, 0))
    assert [len(weights[t]) for t in turns] == [len(t.completion.token_ids) for t in turns]
    assert [weights[turn][0] for turn in turns] == pytest.approx([1, math.e, math.e**-2, 20])


def test_an_unparsed_turn_is_never_taught():
    method = method_of(online={})
    turns = of(played(method, PLAN, ["er...", *TAKE, *PUT]), "executor")
    for turn in turns:
        turn.values = 0, 0
    assert list(method.credit(turns, STEP)) == turns[1:]
    assert [len(kept["moves"]) for kept in method.state()["executor"]] == [3, 2]


def test_a_stored_segment_that_is_too_long_is_dropped_whole_and_counted():
    turns = played(method := method_of(Flat, [segment("a", 30, "flat")]))
    assert turns[0].notes == {"dropped_too_long": True}
    assert not any(turn.transition for turn in turns)
    with pytest.raises(UserError, match="no stored segment of the first step fits"):
        method.credit(turns, STEP)


def test_fresh_segments_push_out_stored_ones_and_then_the_oldest():
    method = method_of(stored=[segment(goal) for goal in "abcde"], online={"replay": 3})
    stored = []
    for _ in range(3):
        turns = played(method, PLAN, TAKE + PUT)
        method.credit(turns, STEP)
        goals = [t.request.prompt.text.strip() for t in turns if t.completion.stored]
        stored.append(sorted(len(goal) > 1 for goal in goals if goal))
    assert stored == [[False] * 3, [False, True, True], [True] * 3]
