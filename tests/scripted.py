"""Turns and samplers without a model."""

import re

from cotrain.core.play import play_all
from cotrain.core.roles import Prompt, Role
from cotrain.core.tags import CLOSING, OPENING
from cotrain.core.turns import Completion, Request, Turn

ROLES = {
    "generator": Role(Prompt("{question}", OPENING["generator"]), CLOSING["generator"], "g", 9),
    "evaluator": Role(Prompt("{response}", OPENING["evaluator"]), CLOSING["evaluator"], "e", 9),
}


class ScriptedSampler:
    def __init__(self, reply):
        self.reply = reply
        self.batches = []

    def sample(self, requests):
        self.batches.append(list(requests))
        return [_in_words(self.reply(request)) for request in requests]


def _in_words(text):
    ends = [word.end() for word in re.finditer(r"\s*\S+|\s+", text)]
    return Completion(text, "stop", [1], [2] * len(ends), token_ends=ends)


def in_turn(*texts):
    remaining = iter(texts)
    return ScriptedSampler(lambda request: next(remaining))


def turn(tokens=(5,), *, prompt=(4,), reward=0, problem="p", finish="stop"):
    """Its log-probabilities are made up, so learners should have no `importance_cap`."""
    request = Request("g", Prompt(""), "</answer>", len(tokens), 1.0, 0)
    completion = Completion("", finish, list(prompt), list(tokens), [0.0] * len(tokens))
    return Turn("t", problem, "generator", request, completion, rewards={"outcome": reward})


def played_episodes(play, *arguments, **more):
    async def keep(episode):
        await play(episode)
        return episode

    return play_all(keep, *arguments, **more)


def played_turns(*arguments, **more):
    return [turn for episode in played_episodes(*arguments, **more) for turn in episode.turns]
