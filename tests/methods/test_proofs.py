"""Expert iteration and tactic search, against values worked out by hand, and with real Lean."""

import asyncio
import json
import math
import random
from collections import Counter
from dataclasses import replace

import pytest

from cotrain.config.data import Theorems
from cotrain.config.lean import Lean
from cotrain.core.problem import PROVED, Problem
from cotrain.core.schedule import Step
from cotrain.methods.attempts import Record, weighted_sample
from cotrain.methods.proof_search import Search, needs_more_tactics, priors, score
from cotrain.tasks.answers.math import MathTask
from cotrain.tasks.lab.theorems import TheoremsTask, moves
from cotrain.tasks.proofs.goals import Goal
from cotrain.tasks.proofs.task import ProofTask
from cotrain.tasks.proofs.variants import edited
from judging import Model, built, played, result, saying

STEP = Step(1, ["generator", "prover"], {}, 0)
TASK = ProofTask(Lean())
BOTH = Problem("both", "(p q : Prop) (hp : p) (f : p → q) : p ∧ q", PROVED)
SMALL = {"simulations": 8, "tactics": 1, "most_steps": 4}


def test_expert_iteration_teaches_each_distinct_response_that_passes_and_punishes_none():
    method = built("expert-iteration", MathTask(), samples=4)
    answers = (
        "a</think><answer>4",
        "a</think><answer>4",
        "a</think><answer>5",
        "b</think><answer>4",
    )
    model = saying(*(f"{text}</answer>" for text in answers))
    problems = [Problem("p", "2 + 2?", "4")]
    (episode,) = played(method, lambda e: method.play(e, STEP), problems, generator=model)
    credit = method.credit(episode.turns, STEP)
    assert [set(credit.get(turn, ())) for turn in episode.turns] == [{1}, set(), set(), {1}]


def test_the_formulas_of_the_search():
    # 0.99^2 + (0.001 + ln(3217/3200)) * 0.25 * 4 / 2
    assert score(-3, 0.25, 1, 16) == pytest.approx(0.9801 + 0.0031492, abs=1e-7)
    assert priors([0, -200 * math.log(3)]) == pytest.approx([0.75, 0.25])
    # 100^(5/3) is 2154.4.
    assert [needs_more_tactics(1, visits) for visits in (2154, 2155)] == [False, True]


def searched(rules, values=None, simulations=20):
    """`rules` has, for each state, the states that each tactic leaves. None is a failure."""
    order = []

    async def suggest(goal):
        order.append(goal.state)
        return [(tactic, math.log(0.1)) for tactic in rules[goal.state]]

    async def apply(goal, tactic):
        left = rules[goal.state][tactic]
        return None if left is None else [replace(goal, state=state) for state in left]

    async def evaluate(goal):
        return (values or {}).get(goal.state, -2)

    search = Search(suggest, apply, evaluate, 32, -100)
    return asyncio.run(search.prove(Goal("", "", "r"), simulations)), "".join(order)


def test_a_split_needs_all_its_goals_and_returns_the_longest_branch():
    rules = {"r": {"split": "ab"}, "a": {"x": ""}, "b": {"y": "c"}, "c": {"z": ""}}
    root, _ = searched(rules)
    assert list(root.moves()) == [("r", "split", 3), ("a", "x", 1), ("b", "y", 2), ("c", "z", 1)]
    assert root.script() == "split\n· x\n· y\n  z"
    assert searched(rules | {"c": {"z": None}})[0].proof is None


def test_the_hardest_open_goal_goes_first_and_sets_the_value():
    rules = {"r": {"split": "ab"}, "a": {"x": "c"}, "b": {"y": "d"}, "c": {"z": ""}, "d": {"w": ""}}
    assert searched(rules, {"a": -2, "b": -9})[1] == "rabdc"
    root, _ = searched(rules, {"r": -4, "a": -9, "b": -2}, simulations=3)
    assert root.value == pytest.approx((-4 - 10 - 10) / 3)


def test_failures_and_circles_are_dropped_and_equal_states_merge():
    root, _ = searched({"r": {"bad": None, "idle": "r", "x": "a", "y": "a"}}, simulations=1)
    assert [(e.tactic, math.exp(e.log_prior)) for e in root.edges.values()] == [
        ("x", pytest.approx(0.2))
    ]


def test_the_search_leaves_a_dead_end():
    root, order = searched({"r": {"x": "a", "y": "b"}, "a": {"z": None}, "b": {"w": ""}})
    assert (root.script(), order) == ("y\nw", "rab")


def test_a_theorems_weight_and_budget_follow_its_attempts():
    def after(*proofs):
        record = Record()
        for succeeded in proofs:
            record = record.after(succeeded, False)
        return record

    histories = [[False] * 7, [False] * 8, [True] * 11, [True] * 12, [True] * 12 + [False]]
    assert [after(*own).weight for own in histories] == [1, 0.1, 1, 0.001, 1]
    assert Record().after(True, True).weight == 0
    assert after(*[True] * 12).after(False, True).weight == 0.001
    assert [after(*[False] * n).budget(100, 300) for n in (0, 2, 9)] == [100, 137, 300]
    chance = random.Random(0)
    drawn = Counter(weighted_sample([1, 0, 0.1], 1, chance)[0] for _ in range(2200))
    assert (drawn[1], drawn[2]) == (0, pytest.approx(200, abs=45))


def test_variants_are_lemmas_generalisations_and_smaller_cases():
    chance = random.Random(0)
    assert {edited("(f : p → q) : r 2", chance) for _ in range(60)} == {
        *("(f : p → q) : p", "(f : p → q) : q", ": r 2", "(f : p → q) : r 0", "(f : p → q) : r 1")
    }


def prover(**tactics):
    """It knows a tactic for each claim that ends in a key, and gives up on others."""

    def say(request):
        claim = request.prompt.text.rpartition("⊢ ")[2].partition("\n")[0]
        return next((t for end, t in tactics.items() if claim.endswith(end)), "sorry") + "</tactic>"

    return Model(say, lambda request: 0.1)


KNOWING = {"∧ q": "constructor", "q": "apply f", "p": "exact hp", "5": "decide"}


@pytest.mark.usefixtures("lean")
class TestWithLean:
    def test_a_search_gives_a_proof_that_the_task_accepts(self):
        method = built("alphaproof", TASK, **SMALL)
        turn = result(method, method.respond, BOTH, prover=prover(**KNOWING))
        assert turn.text == "<answer>constructor\n· exact hp\n· apply f\n  exact hp</answer>"
        assert TASK.grade(BOTH, turn.text).correct

    @pytest.mark.parametrize("tactic", ["sorry", "native_decide", "rfl)\n(skip", "decide -- )"])
    def test_a_search_accepts_no_cheat(self, tactic):
        method, problem = built("alphaproof", TASK, **SMALL), Problem("p", ": 2 + 2 = 5")
        assert not result(method, method.respond, problem, prover=prover(**{"5": tactic})).text

    def test_goals_that_share_a_metavariable_stay_together(self):
        async def after(episode):
            goal = await Goal.of(episode, TASK, ": ∃ n : Nat, n = 2")
            return await goal.after(episode, TASK, "constructor")

        (goal,) = result(built("alphaproof", TASK), after, BOTH)
        assert goal.state.count("⊢") == 2

    def test_successes_and_disproofs_are_replayed_with_a_share_of_given_proofs(self):
        false = Problem("false", ": 2 + 2 = 5", PROVED)
        given = Problem("given", "(r : Prop) (h : r) : r ∨ r", PROVED, "left\nexact h")
        options = SMALL | {"batch_size": 5, "sft_share": 0.2, "disproofs": 0.5}
        method, problems = built("alphaproof", TASK, **options), [BOTH, false, given]
        method.training_problems = problems
        for number in range(6):
            step = replace(STEP, seed=number)
            chosen = method.select_problems(problems, step)
            episodes = played(
                method, lambda e, step=step: method.play(e, step), chosen, prover=prover(**KNOWING)
            )
            method.training_problems = problems
            method.credit([turn for episode in episodes for turn in episode.turns], step)
        assert "false" not in [problem.id for problem in chosen]
        taught = [[(t.turn.text, t.weight) for t in e.losses] for e in episodes if e.losses]
        tactics = [own[0][0].removeprefix("<tactic>").removesuffix("</tactic>") for own in taught]
        assert set(tactics[:4]) <= set(KNOWING.values())
        assert tactics[4:] in (["left"], ["exact h"])
        assert {(own[0][1], own[1][1]) for own in taught} == {(1, 0.001)}
        state = json.loads(json.dumps(method.state()))
        assert ["⊢ ¬2 + 2 = 5", "decide", 1] in state["replay"]
        (other := built("alphaproof", TASK, **options)).restore(state)
        assert other.state() == method.state()

    def test_a_proved_variant_is_no_solved_target(self):
        options = SMALL | {"disproofs": 0, "batch_size": 1, "test_time": {"variants": 6}}
        method = built("alphaproof", TASK, **options)
        target = replace(BOTH, question=BOTH.question.replace("p ∧ q", "q ∧ p"))
        variator = Model(lambda request: "theorem v (h : nonsense : False</question>")
        models = {"prover": prover(**{"∧ p": "sorry"} | KNOWING), "variator": variator}
        notes = []
        for number in range(4):
            method.training_problems, step = [target], replace(STEP, seed=number)
            chosen = method.select_problems([target] * 4, step)
            episodes = played(method, lambda e, step=step: method.play(e, step), chosen, **models)
            method.training_problems = [target]
            method.credit(turns := [turn for e in episodes for turn in e.turns], step)
            notes += [turn.notes for turn in turns]
        assert any(own.get("variant_proved") for own in notes)
        assert not any(own.get("correct") or own.get("proved_so_far") for own in notes)
        assert not any("nonsense" in text for text, _ in method.state()["variants"])

    def test_tries_stop_at_the_first_proof_and_count_their_calls(self):
        method = built("expert-iteration", TASK, tries=5)
        model = saying("sorry</answer>", "exact hp</answer>", "exact ⟨hp, f hp⟩</answer>")
        (episode,) = played(method, method.respond, [BOTH], generator=model)
        assert TASK.grade(BOTH, episode.info["result"].text).correct
        assert episode.info["checker"] == {"checker_calls": 3, "checker_failures": 0}

    def test_a_tactic_that_loops_counts_as_a_failure_of_the_checker(self):
        task = ProofTask(Lean(seconds=1, heartbeats=10**9))

        async def attempts(episode):
            goal = await Goal.of(episode, task, BOTH.question)
            for tactic in ("assumption", "repeat skip"):
                assert await goal.after(episode, task, tactic) is None

        (episode,) = played(built("alphaproof", task), attempts, [BOTH])
        assert episode.info["checker"] == {"checker_calls": 3, "checker_failures": 1}

    def test_the_labs_proofs_hold_and_its_lessons_show_leans_own_states(self):
        task = TheoremsTask(Theorems(problems=25, taught_depth=8), Lean())
        problems, method = task.generate(0), built("alphaproof", task)
        assert any("∧" in problem.question for problem in problems)
        assert all(task.grade(own, task.demonstration(own)).correct for own in problems)
        for episode in played(method, method.traced, problems):
            assert episode.info["result"] == list(moves(episode.problem))
