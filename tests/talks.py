"""Dialogues in which each role says what a script gives it."""

import re
from dataclasses import dataclass, field

from cotrain.core.passages import SEARCH, Passage
from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt, Role
from cotrain.core.schedule import Step
from cotrain.core.turns import Completion
from cotrain.methods import METHODS
from cotrain.methods.searching import TOKEN_ENDS
from cotrain.tasks.search.task import QaTask
from scripted import played_turns

PROBLEM = Problem("p", "Where was Ada born?", "Old Town", aliases=("Altstadt",))
CORPUS = [
    Passage("0", "Ada", "Ada is an engineer."),
    Passage("1", "Ada's youth", "She was born in the Old Town."),
    Passage("2", "Bridges", "Many are known."),
    Passage("3", "Canals", "Some are long."),
    Passage("4", "Dams", "Few are old."),
]
STEP = Step(1, [], {}, 0)
FULL = object()  # in a script: the role's context has no room left
_TOKEN = re.compile(r"</?\w+>|\s*[^\s<]+|\s+|<")


class Speaker:
    """Its token ids are the tokens themselves, so a test can read a context."""

    def __init__(self, script, entropies):
        self.script, self.entropies, self.batches = list(script), entropies, []

    def sample(self, requests):
        self.batches.append(len(requests))
        return [self._say(request, self.script.pop(0)) for request in requests]

    def _say(self, request, text):
        prompt = request.prompt
        context = (*request.history, prompt.whole, prompt.opening)
        if text is FULL:
            return Completion(prompt.opening, "overflow", context)
        assert text.startswith(prompt.opening), (text, prompt.opening)
        tokens = list(_TOKEN.finditer(text, len(prompt.opening)))
        return Completion(
            text,
            "stop" if text.endswith(request.stops) else "length",
            context,
            [token[0] for token in tokens],
            [-9.0] * len(tokens),
            [self.entropies.get(token[0].strip(), 0.0) for token in tokens],
            [token.end() for token in tokens],
        )


@dataclass
class Talk:
    """With several samples, a role's script goes turn by turn, across the dialogues."""

    name: str
    options: dict = field(default_factory=dict)
    samples: int = 1
    problem: Problem = PROBLEM
    corpus: list = field(default_factory=lambda: CORPUS)
    entropies: dict = field(default_factory=dict)
    tools: dict = field(default_factory=dict)

    def __post_init__(self):
        kind = METHODS[self.name]
        self.method = kind(QaTask(), self.samples, kind.Options(**self.options))
        self.queries = []

    def play(self, **scripts):
        self._run(lambda episode: self.method.play(episode, STEP), scripts)
        return self

    def conclude(self, **scripts):
        async def hold(episode):
            response = await self.method.respond(episode.branch())
            self.answer = self.method.task.answer(self.problem, response.text)

        self._run(hold, scripts)
        return self

    def of(self, role):
        return [turn for turn in self.turns if turn.role == role]

    def heard(self, role):
        return [turn.request.prompt.observation.strip() for turn in self.of(role)]

    def credit(self, step=STEP):
        return self.method.credit(self.turns, step)

    def _search(self, queries):
        self.queries.append(list(queries))
        return [self.corpus[: query.count] for query in queries]

    def _run(self, play, scripts):
        roles = {
            role: Role(Prompt(voice.template, voice.opening), voice.stop, role, 99)
            for role, voice in self.method.voices().items()
        }
        self.speakers = {role: Speaker(scripts.get(role, ()), self.entropies) for role in roles}
        tools = {SEARCH: self._search, TOKEN_ENDS: _word_ends, **self.tools}
        self.turns = played_turns(
            play, [self.problem], roles, self.speakers, temperature=1, seed=0, tools=tools
        )
        assert not any(speaker.script for speaker in self.speakers.values())


def _word_ends(batch):
    return [[word.end() for word in re.finditer(r"\S+", text)] for _, text in batch]


def search(query="Ada", thought="look"):
    return f"<think>{thought}</think> <search>{query}</search>"


def answer(text="Old Town", thought="done"):
    return f"<think>{thought}</think> <answer>{text}</answer>"
