import asyncio
import signal

import pytest

from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt
from scripted import ROLES, ScriptedSampler, played_turns

PROBLEMS = [Problem("short", "1"), Problem("long", "3")]


async def dialogue(episode):
    """Two solutions, each with a chain of as many critiques as the question says."""

    async def chain(parent):
        for _ in range(int(episode.problem.question)):
            (parent,) = await episode.ask(
                "evaluator", parent=parent, fields={"response": parent.text}
            )

    await asyncio.gather(*map(chain, await episode.ask("generator", 2)))


def play(problems=PROBLEMS, seed=0, script=dialogue):
    sampler = ScriptedSampler(lambda request: request.prompt.text + "!")
    samplers = {"g": sampler, "e": sampler}
    return played_turns(script, problems, ROLES, samplers, temperature=1, seed=seed), sampler


def test_all_waiting_requests_share_a_batch():
    turns, sampler = play()
    assert [len(batch) for batch in sampler.batches] == [4, 4, 2, 2]
    assert turns[-1].id == "long/generator.1/evaluator.0/evaluator.0/evaluator.0"
    assert turns[-1].text == "3!!!!"


def test_seeds_differ_by_run_role_problem_and_sample_and_repeat():
    def seeds(**arguments):
        return {turn.id: turn.request.seed for turn in play(**arguments)[0]}

    assert len({*seeds().values(), *seeds(seed=1).values()}) == 2 * 12
    assert seeds(problems=PROBLEMS[1:]).items() <= seeds().items()


def test_a_failing_episode_fails_the_step():
    async def broken(episode):
        await episode.ask("generator")
        raise KeyError("oops")

    with pytest.raises(KeyError, match="oops"):
        play(script=broken)


def test_braces_in_templates_and_questions_stay_as_they_are():
    prompt = Prompt(r"\boxed{} {question} {response}").fill(question="{response}", response=r"\1")
    assert prompt.text == r"\boxed{} {response} \1"


def test_ctrl_c_interrupts_the_batch_that_is_being_sampled():
    finished = []

    def reply(request):
        signal.raise_signal(signal.SIGINT)
        finished.append(request)
        return ""

    samplers = dict.fromkeys("ge", ScriptedSampler(reply))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            played_turns(dialogue, PROBLEMS, ROLES, samplers, temperature=1, seed=0)
    finally:
        signal.signal(signal.SIGINT, before)
    assert not finished
