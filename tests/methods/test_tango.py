import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotrain.config.data import Arithmetic
from cotrain.core.problem import Problem
from cotrain.core.schedule import Step
from cotrain.methods.tango import Tango
from cotrain.methods.tango_options import Alpha, TangoOptions
from cotrain.tasks.answers.math import MathTask
from cotrain.tasks.lab.arithmetic import ArithmeticTask
from scripted import ROLES, ScriptedSampler, in_turn, played_turns

# One token a word, so the steps end on tokens 1 and 2.
RIGHT = "<think> é\n二 </think> <answer>7</answer>"
WRONG = "<think> é\nb </think> <answer>8</answer>"
SHORT = "<think> a </think> <answer>8</answer>"
HALF = 0.5**0.5  # the standard score of the better of two


def says(*steps, verdict="correct", between=""):
    analyses = between.join(f"<step>3 < 4 ≠ 五 \\boxed{{{word}}}</step>" for word in steps)
    return f"<evaluate>{analyses}</evaluate> <verify>{verdict}</verify>"


def tango(samples, task=None, **options):
    return Tango(task or MathTask(), samples, TangoOptions(**options))


def take(method, learning, solutions, critiques, problems=1, number=1, taken=0, question="?"):
    """One step. Returns each role's turns, and the advantages."""
    step = Step(number, learning, {"generator": taken}, seed=number, versions={"g": taken})
    asked = [Problem(f"p{number}.{n}", question, "7") for n in range(problems)]
    replies = in_turn(*critiques) if isinstance(critiques, list) else ScriptedSampler(critiques)
    turns = played_turns(
        lambda episode: method.play(episode, step),
        method.select_problems(asked, step),
        {role: ROLES[role] for role in method.active_roles()},
        {"g": in_turn(*solutions), "e": replies},
        temperature=1,
        seed=0,
    )
    by_role = ([turn for turn in turns if turn.role == role] for role in ROLES)
    return *by_role, method.credit(turns, step)


@pytest.mark.parametrize(
    ("estimator", "outcomes", "steps"),
    [
        # Outcomes 1, 0, 0 have deviation 0.57735. Steps ½, ½, ½, -½ have mean ¼ and deviation ½.
        (
            "grpo",
            [1.154701, -0.57735, -0.57735],
            [[1, 1, 0.5, 0, 0], [-1, -1, -1.5, 0, 0], [0] * 4],
        ),
        # Each step against the mean of the other three, times ten: 10/3, 10/3, 10/3, -10.
        (
            "rloo",
            [1, -0.5, -0.5],
            [[20 / 3, 20 / 3, 10 / 3, 0, 0], [-20 / 3, -20 / 3, -10, 0, 0], [0] * 4],
        ),
        # Over 14 tokens, outcomes have mean 5/14 and deviation 0.497245. The steps' sums to go,
        # 1, 1, ½, 0, 0 and 0, 0, -½, 0, 0 and four zeros, have mean 1/7 and deviation 0.41271.
        (
            "reinforce++",
            [1.292837, -0.718243, -0.718243],
            [
                [2.076864, 2.076864, 0.86536, -0.346144, -0.346144],
                [-0.346144, -0.346144, -1.557648, -0.346144, -0.346144],
                [-0.346144] * 4,
            ],
        ),
    ],
)
def test_the_generators_advantages(estimator, outcomes, steps):
    method = tango(3, estimator=estimator, alpha={"start": 0.8, "end": 0.05, "steps": 4})
    critiques = [says("CORRECT", "correct"), says("correct", "INCORRECT"), says("wrong", "wrong")]
    solutions, _, advantages = take(
        method, ["generator"], [RIGHT, WRONG, SHORT], critiques, taken=2
    )
    assert [s.step_rewards for s in solutions] == [[(1, 0.5), (2, 0.5)], [(1, 0.5), (2, -0.5)], []]
    assert list(advantages) == solutions
    for solution, outcome, of_steps in zip(solutions, outcomes, steps, strict=True):
        expected = [0.8 * outcome + 0.2 * value for value in of_steps]  # 0.2 is halfway, by ratio
        assert advantages[solution] == pytest.approx(expected, abs=1e-5)


def test_alpha_decays_to_its_own_horizon():
    assert [Alpha().at(updates) for updates in (0, 150, 300, 900)] == pytest.approx(
        [0.1, 0.01, 0.001, 0.001]
    )
    assert Alpha(start=0.3, end=None).at(50) == 0.3 and Alpha(start=0).at(50) == 0


@pytest.mark.parametrize("estimator", ["grpo", "rloo", "reinforce++"])
def test_a_group_without_a_signal_gets_exactly_zero(estimator):
    *_, advantages = take(tango(3, estimator=estimator), ["generator"], [WRONG] * 3, lambda _: "?")
    assert [set(values) for values in advantages.values()] == [{0}] * 3


def test_a_lone_step_reward_keeps_its_value():
    method = tango(2, alpha={"start": 1})
    solutions, _, advantages = take(method, ["generator"], [SHORT] * 2, [says("wrong"), "?"])
    assert advantages[solutions[0]] == pytest.approx([-1, -1, 0, 0], abs=1e-5)


@pytest.mark.parametrize(
    ("solution", "critique", "reward", "step_rewards"),
    [
        (RIGHT, says("correct", "wrong"), 1.8, [0.5, -0.5]),
        (WRONG, says("correct", "wrong"), 0.8, [0.5, -0.5]),
        (WRONG, says("correct", "wrong", verdict="incorrect"), 1.8, [0.5, -0.5]),
        (RIGHT, says("correct", "correct", verdict="maybe"), 0, [0.5, 0.5]),
        (RIGHT, says("correct"), 1 + 0.8 * 0.2, []),
        (RIGHT, says("correct", "not correct"), 1 + 0.8 * 0.2, []),
        (RIGHT, says("correct", "correct", between=" so "), 1 + 0.8 * 0.6, [0.5, 0.5]),
        (RIGHT, says("correct", "correct", "wrong", between=" so "), 1, []),
        (RIGHT, "<evaluate>fine</evaluate> <verify>correct</verify>", 1 + 0.8 * 0.2, []),
        (RIGHT, says("wrong", "wrong").replace(" <verify>", " so <verify>"), 1, [-0.5, -0.5]),
        (RIGHT, "<evaluate><step>\\boxed{correct}</step><step>\\boxed{correct}", 0, []),
        ("<think> a\nb", says("wrong", verdict="wrong"), 1.8, []),  # no answer, so no count
        ("<think></think> <answer>7</answer>", says("correct"), 1.8, []),
    ],
)
def test_the_verifiers_reward_and_what_it_gives_the_steps(solution, critique, reward, step_rewards):
    (solved,), critiques, _ = take(tango(2), ["evaluator"], [solution], lambda _: critique)
    assert [turn.reward for turn in critiques] == pytest.approx([reward] * 2)
    assert [value for _, value in solved.step_rewards] == step_rewards


def weights_in_step(method, solutions):
    """Each solution gets a true verdict and then none."""
    verdicts = ["correct" if solution == RIGHT else "wrong" for solution in solutions]
    critiques = [text for v in verdicts for text in (says("wrong", "wrong", verdict=v), "?")]
    solved, judged, advantages = take(method, ["evaluator"], solutions, critiques, len(solutions))
    assert list(advantages) == judged and len(solved) == len(solutions)
    return [advantages[turn][0] / HALF for turn in judged[::2]]


def test_class_weights_follow_running_counts_through_a_checkpoint():
    method = tango(2)
    # Counts 3 and 1: 0.57735 and 1, over their batch mean of 0.683013.
    first = weights_in_step(method, [RIGHT, RIGHT, RIGHT, WRONG])
    assert first == pytest.approx([0.845299] * 3 + [1.464102], abs=1e-5)
    assert weights_in_step(method, [WRONG] * 4) == pytest.approx([1] * 4, abs=1e-5)
    resumed = tango(2)
    resumed.restore(json.loads(json.dumps(method.state())))
    # Counts 2.4 and 1.6, and now 2.32 and 1.68: 0.656532 and 0.771517.
    third = weights_in_step(resumed, [RIGHT, RIGHT, WRONG, WRONG])
    assert third == pytest.approx([0.919481] * 2 + [1.080519] * 2, abs=1e-5)
    plain = weights_in_step(tango(2, balance_classes=False), [RIGHT, RIGHT, WRONG])
    assert plain == pytest.approx([1] * 3, abs=1e-5)


def test_when_both_learn_the_verifier_has_a_group_on_the_first_solution():
    method, both = tango(2, verifications=3), ["generator", "evaluator"]
    solutions, critiques, advantages = take(method, both, [RIGHT, WRONG], lambda _: says("wrong"))
    assert len(critiques) == 4
    assert [turn.parent for turn in advantages] == [None, None, *[solutions[0]] * 3]


def test_with_verifier_reward_only_the_gold_answer_never_reaches_the_generator():
    method = tango(2, outcome_reward="verifier")
    critiques = [says(verdict="wrong"), says(verdict="correct")]
    solutions, _, advantages = take(method, ["generator"], [RIGHT, WRONG], critiques)
    assert [advantages[s][0] for s in solutions] == pytest.approx([-0.9 * HALF, 0.9 * HALF], 1e-5)


def test_a_verifiers_approval_does_not_pay_for_a_solution_without_an_answer():
    method = tango(2, outcome_reward="verifier")
    solutions, _, _ = take(method, ["generator"], ["<think> a", WRONG], [says(), says()])
    assert [solution.rewards["outcome"] for solution in solutions] == [0, 1]


def test_exact_step_rewards_need_no_verifier():
    method = tango(1, ArithmeticTask(Arithmetic(steps=3, modulus=11)), step_rewards="exact")
    # The second step is a true sum of the wrong number, and the third carries on from it.
    text = "<think> a: 3 + 9 = 1 b: 2 - 1 = 1 c: 1 + 7 = 8 </think> <answer>8</answer>"
    (solution,), critiques, _ = take(
        method, ["generator"], [text], [], question="a: 3 + 9 b: - 1 c: + 7"
    )
    assert solution.step_rewards == [(6, 1 / 3), (12, -1 / 3), (18, 1 / 3)] and not critiques


def test_the_verifier_learns_from_earlier_generators():
    options = {"replay": {"share": 0.5, "capacity": 4}}
    method, reply = tango(2, **options), lambda _: says("wrong")
    for number in (1, 2, 3):
        take(method, ["generator"], [RIGHT, RIGHT], reply, number=number, taken=number - 1)
    resumed = tango(2, **options)
    resumed.restore(json.loads(json.dumps(method.state())))
    for one in (method, resumed):
        solutions, critiques, advantages = take(one, ["evaluator"], [WRONG] * 2, reply, 4, 4, 3)
        stamps = {s.problem_id: s.replayed_version for s in solutions}
        assert stamps == {"p4.2": None, "p4.3": None, "p2.0": 1, "p3.0": 2}  # step 1 has left
        assert [turn.notes["correct"] for turn in critiques] == [False] * 4 + [True] * 4
        assert list(advantages) == critiques
    assert json.dumps(resumed.state()) == json.dumps(method.state())


PIECES = st.sampled_from(
    [
        *(
            f"<{slash}{tag}>"
            for tag in ("step", "think", "evaluate", "verify")
            for slash in ("", "/")
        ),
        *(
            "<answer>7</answer>",
            "\\boxed{correct}",
            "\\boxed{wrong}",
            "correct",
            "\n",
            " ",
            "🙂",
            "İ",
        ),
    ]
)
TEXTS = st.lists(PIECES, min_size=1, max_size=12).map("".join)


@given(
    st.lists(TEXTS, min_size=2, max_size=2), TEXTS, st.sampled_from(["grpo", "rloo", "reinforce++"])
)
def test_any_text_gives_one_bounded_advantage_a_token(solutions, critique, estimator):
    method, both = tango(2, estimator=estimator), ["generator", "evaluator"]
    solutions = [f"<think>{text}" for text in solutions]
    *_, advantages = take(method, both, solutions, lambda _: f"<evaluate>{critique}")
    for turn, values in advantages.items():
        assert len(values) == len(turn.completion.token_ids)
        assert all(abs(value) < 10 for value in values) and 0 <= turn.reward <= 1.8
