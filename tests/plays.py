"""One step of a single-turn method, in which each role says what a script gives it."""

from dataclasses import replace

from cotrain.config.training import Train
from cotrain.core.batches import gradient_of
from cotrain.core.play import FORCE
from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt, Role
from cotrain.core.schedule import Step
from cotrain.core.turns import Completion
from cotrain.methods import METHODS
from cotrain.tasks.answers.math import MathTask
from cotrain.training.labels import audit_labels
from scripted import ScriptedSampler, in_turn, played_episodes

PROBLEM = Problem("p", "3 + 4?", "7", "3 + 4 = 7")


def says(answer):
    """Three tokens."""
    return f"<think> so</think> <answer>{answer}</answer>"


def verdict(word):
    return f"<evaluate>well</evaluate> <verify>{word}</verify>"


class Play:
    def __init__(self, name, samples=2, task=None, options=None, **train):
        kind, self.task = METHODS[name], task or MathTask()
        settings = Train(samples=samples, **train)
        self.method = kind.of(self.task, settings, kind.Options(**options or {}))

    def step(self, problems=(PROBLEM,), ratios=None, learning=None, **scripts):
        """A script is a list of texts, or a function of the request. `ratios` takes a turn."""
        method = self.method
        step = Step(1, learning or method.active_roles(), {"generator": 0}, seed=1)
        voices = method.voices()
        roles = {n: Role(Prompt(v.template, v.opening), v.stop, n, 99) for n, v in voices.items()}
        samplers = {
            name.replace("_", "-"): ScriptedSampler(script)
            if callable(script)
            else in_turn(*script)
            for name, script in scripts.items()
        }
        shown = [p if method.labels == "gold" else p.without_gold() for p in problems]
        episodes = played_episodes(
            lambda episode: method.play(episode, step),
            method.select_problems(shown, step),
            roles,
            samplers,
            temperature=1,
            seed=0,
            tools={FORCE: lambda batch: [_dictated(text) for _, text in batch]},
        )
        self.turns = [turn for episode in episodes for turn in episode.turns]
        self.losses = [term for episode in episodes for term in episode.losses]
        for turn in self.turns:
            if turn.role in voices and voices[turn.role].reference:
                turn.log_ratios = ratios(turn)
        self.advantages = method.credit(self.turns, step) | gradient_of(self.losses)
        audit_labels(self.turns, problems, self.task)
        return self

    def of(self, role):
        return [turn for turn in self.turns if turn.role == role]

    def rewards(self, role):
        return [turn.reward for turn in self.of(role)]

    def notes(self, role, name):
        return [turn.notes.get(name) for turn in self.of(role)]

    def credit(self, role):
        """On each turn's first token, or None for a turn that is not trained on."""
        return [self.advantages.get(turn, [None])[0] for turn in self.of(role)]


def _dictated(text):
    return replace(Completion(text, "stop", [1], [2] * len(text.split())), stored=True)
