"""Collecting from the lab's world."""

import pytest

from cotrain.config.environment import Trajectories
from cotrain.core.play import play_all
from cotrain.core.problem import Problem
from cotrain.core.seeds import rng
from cotrain.core.segments import Move, Segment, View
from cotrain.environments.house import House
from cotrain.environments.session import Session
from cotrain.environments.trajectories import Collector
from houses import tools_of, variation

NAME, SOURCE, TARGET = variation(source_closed=True)


def collected(name=NAME, **settings):
    found = []

    async def play(episode):
        chosen = Trajectories(**{"perturbed": 0, "failed": 0} | settings)
        collector = Collector(Session("s", episode.use), name, chosen, rng(name))
        found.extend([await collector.collect(), collector.counts])

    play_all(play, [Problem("p", "")], {}, {}, temperature=0, seed=0, tools=tools_of())
    return found


def test_the_expert_is_split_into_each_roles_view():
    (high, take, put, flat), counts = collected()
    taking = (f"go {SOURCE}", f"open {SOURCE}", "take apple")
    assert high == Segment(
        "high",
        f"move apple from {SOURCE} to {TARGET}",
        (
            Move(View("at door"), f"take apple from {SOURCE}", 0.5),
            Move(View("take done", taking), f"put apple in {TARGET}", 0.5),
        ),
    )
    assert put.moves == (
        Move(View("take done"), f"go {TARGET}"),
        Move(View(f"{TARGET} open"), "put apple", 1, hands_back=True),
    )
    assert tuple(move.text for move in take.moves) == taking
    assert [move.reward for move in flat.moves] == [0, 0, 0.5, 0, 0.5]
    assert counts == {"expert_episodes": 1}


def test_a_failed_episode_ends_with_the_subtask_that_it_did_not_achieve():
    (*_, high, take, flat), counts = collected(failed=1, slip_rate=1)
    assert [(m.text, m.reward, m.hands_back) for m in take.moves] == [
        (f"go {SOURCE}", 0, False),
        ("take apple", 0, True),
    ]
    assert len(high.moves) == 1 and flat.source == "failed" and counts["failed_episodes"] == 1


def test_a_planner_slips_by_leaving_out_a_subtask():
    segments, _ = collected(failed=20, slip_rate=0, planner_slips=1)
    plans = {
        tuple((move.text.split()[0], move.reward) for move in segment.moves)
        for segment in segments
        if (segment.level, segment.source) == ("high", "failed")
    }
    assert plans == {(("put", 0),), (("take", 0.5),)}


@pytest.mark.parametrize("name", [name for name, *_ in House().variations()[::197]])
def test_whatever_is_stored_happens_again_and_is_named_by_its_outcome(name):
    segments, _ = collected(name, perturbed=3, failed=3, planner_slips=0.3)
    episodes, house = [segment for segment in segments if segment.level == "flat"], House()
    for episode in episodes:
        observation, score = house.reset(name).observation, 0
        for move in episode.moves:
            outcome = house.step(move.text)
            assert (move.view.observation, move.reward) == (observation, outcome.score - score)
            observation, score = outcome.observation, outcome.score
        assert (score == 1) == (episode.source != "failed")
        assert episode.source == "expert" or episode.moves != episodes[0].moves
    actions = [move.text for s in segments if s.level == "low" for move in s.moves]
    assert actions == [move.text for episode in episodes for move in episode.moves]


def test_an_expert_that_fails_its_replay_is_dropped_and_counted(monkeypatch):
    solve = House.solve
    monkeypatch.setattr(House, "solve", lambda house, name: solve(house, name)[:1])
    assert collected(failed=2) == [[], {"dropped_expert_failed": 1}]


def test_no_way_between_containers_is_in_two_splits_and_unseen_tasks_are_not_trained_on():
    variations = House(unseen_tasks=["heat"]).variations()
    ways = {(name.split("/", 1)[1], split) for name, split, _ in variations}
    assert len(ways) == len(dict(ways))
    unseen = {(name.split("/")[0], split) for name, split, seen in variations if not seen}
    assert unseen == {("heat", "validation"), ("heat", "test")}
