import random
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotrain.core.passages import Passage
from cotrain.methods.mars import REMINDER, first_fit_decreasing, resample
from cotrain.tasks.search.passages import NOTHING_FOUND
from talks import FULL, STEP, Talk, answer, search


def call(tool="search", argument="Ada"):
    return f"<think>look</think> <{tool}>{argument}</{tool}> <purpose>her birth</purpose>"


def extract(text="nothing"):
    return f"<extract>{text}</extract>"


def test_first_fit_decreasing():
    assert first_fit_decreasing([2, 5, 4, 7, 1, 3, 12], 10) == [[6], [3, 5], [1, 2, 4], [0]]


@given(st.lists(st.integers(1, 30)), st.integers(1, 25))
def test_bins_hold_everything_once_and_only_a_lone_document_overfills_one(sizes, room):
    bins = first_fit_decreasing(sizes, room)
    assert sorted(index for members in bins for index in members) == list(range(len(sizes)))
    totals = [sum(sizes[index] for index in members) for members in bins]
    assert all(total <= room or len(m) == 1 for total, m in zip(totals, bins, strict=True))
    assert sum(total <= room / 2 for total in totals) <= 1


@given(st.integers(1, 20), st.integers(1, 20), st.integers())
def test_resampling_never_both_drops_and_repeats(have, want, seed):
    chosen = resample(have, want, random.Random(seed))
    assert len(chosen) == want and len(set(chosen) & set(range(have))) == min(have, want)


def test_the_reader_gets_bins_and_the_purpose_and_the_reasoner_only_extracts():
    talk = Talk("mars", {"top_k": 3, "bin_tokens": 13}).play(
        reasoner=[call(), answer()], reader=[extract("<answer>x</answer>"), "<extract>cut off"]
    )
    first, second = (turn.request.prompt.text for turn in talk.of("reader"))
    # In words, the documents have the sizes 7, 11 and 6.
    assert first.count("Doc") == 1 and "Doc 2" in first
    assert "Doc 1(Title: Ada) Ada is an engineer.\nDoc 3" in second
    assert "Purpose: her birth" in second and "Where was" not in second
    assert talk.speakers["reader"].batches == [2]
    assert talk.heard("reasoner")[1] == "<information>\n(answer)x(/answer)\ncut off\n</information>"
    assert [turn.reward for turn in talk.turns] == [0, 1, 1, 1]


def test_an_oversized_document_is_cut_to_a_bin_of_its_own_and_counted():
    corpus = [Passage("0", "t", "a b"), Passage("1", "t", "c d e f g h")]
    talk = Talk("mars", {"bin_tokens": 6}, corpus=corpus)
    readers = talk.play(reasoner=[call(), answer()], reader=[extract()] * 2).of("reader")
    assert "Doc 2(Title: t) c d e\n" in readers[0].request.prompt.text
    assert [turn.notes["cut_document"] for turn in readers] == [True, False]


@pytest.mark.parametrize("text", [search(), call("python"), call(argument=""), "<think>hm"])
def test_an_incomplete_call_earns_a_reminder_and_the_last_turn_cannot_call(text):
    talk = Talk("mars", {"search_turns": 1}).play(reasoner=[text, call()])
    assert talk.heard("reasoner") == ["", REMINDER] and talk.queries == []
    assert [turn.notes["parse_failure"] for turn in talk.turns] == [True, False]


@pytest.mark.parametrize(("corpus", "reader"), [([], []), ([Passage("0", "t", "x")], [FULL])])
def test_without_an_extract_the_reasoner_is_told_so_and_the_reader_has_no_loss(corpus, reader):
    talk = Talk("mars", corpus=corpus).play(reasoner=[call(), answer()], reader=reader)
    assert NOTHING_FOUND in talk.heard("reasoner")[1]
    assert {turn.role for turn in talk.credit()} == {"reasoner"}


def test_a_full_context_ends_the_dialogue():
    talk = Talk("mars").play(reasoner=[call(), FULL], reader=[extract()])
    assert talk.turns[-1].notes["overflow"] and not any(turn.reward for turn in talk.turns)


def test_a_users_tool_is_offered_and_its_results_are_read():
    tools = {"shout": lambda batch: [[text.upper(), " ", "<answer>"] for text in batch]}
    talk = Talk("mars", {"tools": {"shout": "a word"}}, tools=tools)
    talk.play(reasoner=[call("shout", "hello"), answer()], reader=[extract()])
    assert "<shout>a word</shout>" in talk.turns[0].request.prompt.text
    assert "\nHELLO\n(answer)\n" in talk.turns[1].request.prompt.text and talk.queries == []


def test_readers_are_standardised_over_all_bins_and_only_then_cut_to_the_group_size():
    talk = Talk("mars", {"top_k": 1}, samples=2).play(
        reasoner=[call(), call(), call(), answer("x"), call(), answer()], reader=[extract()] * 4
    )
    assert [turn.reward for turn in talk.of("reader")] == [1, 0, 1, 1]
    kept = Counter()
    for seed in range(200):
        advantages = talk.credit(replace(STEP, seed=seed))
        readers = [turn for turn in advantages if turn.role == "reader"]
        assert len(readers) == 2
        kept.update(readers)
        for turn in readers:  # the mean is 0.75, and the deviation 0.5
            assert advantages[turn][0] == pytest.approx(0.5 if turn.reward else -1.5, abs=1e-3)
    assert len(kept) == 4 and all(75 < count < 125 for count in kept.values())
    assert [advantages[turn][0] for turn in talk.of("reasoner")] == pytest.approx(
        [0.707, -0.707, 0.707, -0.707, 0.707, 0.707], abs=1e-3
    )


def test_too_few_readers_are_repeated_as_samples_of_their_own():
    talk = Talk("mars", samples=4).play(
        reasoner=[call(), call(), answer(), answer(), answer(), answer("x")], reader=[extract()] * 2
    )
    readers = {turn: values for turn, values in talk.credit().items() if turn.role == "reader"}
    assert len({turn.sample for turn in readers}) == 4
    assert Counter(t.id for t in readers) == {t.id: t.notes["copies"] for t in talk.of("reader")}
    assert {round(values[0], 3) for values in readers.values()} == {0.707, -0.707}
