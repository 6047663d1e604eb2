import math
from dataclasses import replace

import pytest

from cotrain.core.passages import Passage
from cotrain.methods.arr import NO_ANSWER, NO_MOVE, VERIFIER_REMINDER
from cotrain.methods.arr_credit import lead, trend_score
from cotrain.methods.searching import REMINDER
from cotrain.tasks.search.passages import NOTHING_FOUND
from talks import FULL, PROBLEM, Talk, answer, search


def advice(doc="Doc 2", opinion="fine", response="go on"):
    named = f"<selected_doc>{doc}</selected_doc> " if doc else ""
    return f"<verify>{opinion}</verify> {named}<response>{response}</response>"


def final(text="Old Town"):
    return f"<verify>sure</verify> <final_answer>{text}</final_answer>"


def then(move):
    return f"<verify>good</verify> {move}"


def one_search(verdict, **settings):
    return Talk("arr", **settings).play(
        reasoner=[search(), then(answer())], verifier=[verdict, final()]
    )


def test_the_verifier_sees_all_and_the_reasoner_only_the_selected_passage():
    talk = one_search(advice())
    assert talk.heard("verifier") == [
        "<information>\nThought: look\nQuery: Ada\nDoc 1(Title: Ada) Ada is an engineer.\n"
        "Doc 2(Title: Ada's youth) She was born in the Old Town.\n"
        "Doc 3(Title: Bridges) Many are known.\n</information>",
        "<answer>\nThought: done\nAnswer: Old Town\n</answer>",
    ]
    assert talk.heard("reasoner")[1] == (
        "<information>\nDoc 2(Title: Ada's youth) She was born in the Old Town.\n"
        "Verify: fine\nResponse: go on\n</information>"
    )
    assert [turn.role for turn in talk.turns] == ["reasoner", "verifier"] * 2
    for first, second in (talk.of("reasoner"), talk.of("verifier")):
        assert second.request.history == (*first.completion.prompt_ids, *first.completion.token_ids)


def test_a_poor_query_gets_advice_and_no_passage():
    heard = one_search(advice(doc=None)).heard("reasoner")[1]
    assert heard == "<information>\nVerify: fine\nResponse: go on\n</information>"


@pytest.mark.parametrize("name", ["Doc 12", "doc12", "12", "Document 12 (Title: x)"])
def test_a_passage_number_may_have_two_digits(name):
    corpus = [Passage(str(n), "t", f"text {n}") for n in range(1, 13)]
    heard = one_search(advice(name), options={"top_k": 12}, corpus=corpus).heard("reasoner")[1]
    assert heard.count("Doc") == 1 and "text 12" in heard


@pytest.mark.parametrize(
    "verdict",
    [advice("Doc 4"), advice("Doc 0"), advice("the best"), "<verify>no end", final("x"), FULL],
)
def test_a_malformed_verifier_turn_forwards_every_passage_and_earns_a_reminder(verdict):
    talk = one_search(verdict)
    assert talk.heard("reasoner")[1].count("Doc") == 3
    assert talk.heard("verifier")[1].startswith(VERIFIER_REMINDER)
    assert [turn.notes["parse_failure"] for turn in talk.of("verifier")] == [True, False]
    assert talk.of("verifier")[-1].reward == 1  # its last answer counts, not a premature one


def test_later_searches_show_only_new_passages_until_none_is_left():
    alike = [Passage(None, "Same", f"The same twenty characters begin {n}.") for n in range(5)]
    talk = Talk("arr", corpus=alike).play(
        reasoner=[search(), then(search()), then(search()), then(answer())],
        verifier=[advice(), advice(), advice(doc=None), final()],
    )
    assert [batch[0].count for batch in talk.queries] == [3, 6, 8]
    _, second, third, _ = talk.heard("verifier")
    assert "Doc 1(Title: Same) The same twenty characters begin 3." in second
    assert second.count("Doc") == 2 and "begin 4." in talk.heard("reasoner")[2]
    assert NOTHING_FOUND in third and NOTHING_FOUND in talk.heard("reasoner")[3]


def test_a_turn_without_a_move_is_spent_and_the_verifier_is_told():
    talk = Talk("arr", {"search_turns": 1}).play(
        reasoner=["<think>hm", search()], verifier=[final()]
    )
    assert talk.heard("reasoner") == ["", REMINDER] and talk.queries == []
    (heard,) = talk.heard("verifier")
    assert heard.startswith(NO_MOVE) and NO_ANSWER in heard


def test_a_full_context_leaves_the_verifier_its_closing_turn():
    talk = Talk("arr").play(reasoner=[search(), FULL], verifier=[advice(), final()])
    assert talk.of("reasoner")[-1].notes["overflow"]
    assert talk.of("verifier")[-1].rewards == {"outcome": 1, "bonus": 0}


def test_the_other_roles_tags_are_defused():
    talk = Talk("arr").play(
        reasoner=[search(thought="<final_answer>x</final_answer>"), then("<think>hm"), answer()],
        verifier=[advice(response="<answer>Old Town</answer>"), "<verify>hm"],
    )
    assert "(final_answer)x(/final_answer)" in talk.heard("verifier")[0]
    assert "(answer)Old Town(/answer)" in talk.heard("reasoner")[1]
    assert talk.of("verifier")[-1].notes["parse_failure"] and len(talk.of("reasoner")) == 3


@pytest.mark.parametrize(
    ("said", "verified", "options", "rewards"),
    [
        (answer(), final(), {}, (1, 1)),
        (answer(), final("x"), {}, (5, 0)),
        (answer("Town"), final(), {}, (2 / 3, 2)),  # a third is one whole fifth
        (answer("x"), final("Town"), {"bonus": 0.5}, (0, 2 / 3 + 1.5)),
        (answer(), final("x"), {"bonus": 0}, (1, 0)),
        (answer(), "<verify>no answer", {}, (1, 0)),
    ],
)
def test_the_adversarial_reward(said, verified, options, rewards):
    talk = Talk("arr", options).play(reasoner=[said], verifier=[verified])
    assert [turn.reward for turn in talk.turns] == pytest.approx(rewards)


def test_the_difference_is_bucketed_and_not_each_score():
    assert [lead(*pair) for pair in [(0.41, 0.39), (0.6, 0.4), (0.4, 0.6), (1, 0)]] == [0, 1, 0, 4]


@pytest.mark.parametrize(
    ("entropies", "score"),
    [
        ([3, 2, 1], 1),
        ([1, 2, 1], 0.8),
        ([1, 1.1, 1], 0.6),
        ([2, 1, 2], 0.4),
        ([1, 2, 3], 0.2),
        ([2, 2, 1], 1),
        ([1, 2, 2], 0.2),
        ([2, 1], 1),
        ([1], 0.6),
        ([], 0.6),
    ],
)
def test_each_trend_of_the_entropy(entropies, score):
    assert trend_score(entropies) == score


def guided(problem=PROBLEM, **options):
    """Two equal dialogues, but for the verifier's answer. The reasoner's F1 is 2/3."""
    entropies = {"early": 9, "one": 1, "two": 2, "zwei": 4, "three": 1, "naïve": 0.5, "猫": 1.5}
    entropies |= {"Old": 0.3, "Town": 0.1}
    moves = [
        search(thought="early"),
        then(search(thought="one")),
        then(search(thought="two zwei")),
        then(answer("Town", thought="three")),
    ]
    advised = [advice(opinion="naïve 猫", response="Old Town"), advice("1"), advice(None)]
    talk = Talk("arr", options, samples=2, problem=problem, entropies=entropies)
    return talk.play(
        reasoner=[move for move in moves for _ in range(2)],
        verifier=[*(text for text in advised for _ in range(2)), final(), final("x")],
    )


def test_the_process_advantage_is_added_once_inside_the_spans_of_a_round_with_the_answer():
    talk = guided()
    advantages, turns = talk.credit(), talk.of("verifier")
    # The last three thoughts have the entropies 1, 3 and 1, so I is 0.8.
    without, with_gold = (2 / 3 * 0.8 * value for value in (-math.exp(-1), math.exp(-0.2)))
    inside = {"naïve": without, " 猫": without, "Old": with_gold, " Town": with_gold}
    for turn, outcome in zip(turns[:2], (0.5**0.5, -(0.5**0.5)), strict=True):
        expected = [outcome + inside.get(token, 0) for token in turn.completion.token_ids]
        assert advantages[turn] == pytest.approx(expected, abs=1e-5)
    for turn in turns[2:] + talk.of("reasoner"):
        assert [abs(value) for value in set(advantages[turn])] == [pytest.approx(0.70711, abs=1e-5)]
    assert advantages[talk.turns[0]][0] < 0  # the reasoner is paid where the verifier fails


def test_the_process_advantage_can_be_switched_off():
    talk = guided(process_advantage=0)
    assert all(len(set(values)) == 1 for values in talk.credit().values())
    assert not any(turn.request.entropies for turn in talk.turns)


@pytest.mark.parametrize("gold", ["no", "know", "look"])
def test_the_gold_answer_counts_as_a_whole_word_in_a_passage_and_never_for_yes_or_no(gold):
    talk = Talk(
        "arr", problem=replace(PROBLEM, answer=gold), corpus=[Passage("0", "t", "no one is known")]
    )
    talk.play(reasoner=[search(), then(answer(gold))], verifier=[advice("1"), final(gold)])
    assert talk.of("reasoner")[-1].notes["f1"] == 1
    assert not any(turn.step_rewards for turn in talk.turns)


def test_the_final_answer_comes_from_a_fresh_prompt_with_the_whole_exchange():
    talk = Talk("arr").conclude(
        reasoner=[search(), then(answer("A"))],
        verifier=[advice(), final("B")],
        answerer=["<answer>C</answer>"],
    )
    (request,) = (turn.request for turn in talk.of("answerer"))
    assert talk.answer == "C" and not request.history
    parts = ["Where was Ada born?", "Query: Ada", "Doc 3", "Response: go on", "Reasoner: A"]
    assert all(part in request.prompt.text for part in [*parts, "Verifier: B"])
