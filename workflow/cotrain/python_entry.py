"""Run a study, or play a method against a script, from Python."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cotrain.config.load import load_study, parse_overrides
from cotrain.config.training import Train
from cotrain.core.credit import Advantages
from cotrain.core.play import FORCE
from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt, Role, slots
from cotrain.core.schedule import Schedule
from cotrain.core.turns import Completion, Request, Turn
from cotrain.errors import UserError
from cotrain.methods.base import Method
from cotrain.tasks.answers.math import MathTask
from cotrain.tasks.text_task import TextTask

if TYPE_CHECKING:
    import pandas as pd

Script = Sequence[str] | Callable[[str], str]  # a role's turns in order, or its reply to a prompt


def run_study(
    study: str | Path | Mapping[str, Any], /, *flags: str, **overrides: Any
) -> dict[str, "pd.DataFrame"]:
    """Run a study as `cotrain run` would, and return its tables by name.

    `study` is a file, a shipped study's name or the settings themselves. `flags` are Snakemake's,
    and `overrides` are those of `--config`.
    """
    from cotrain.evaluation.reading import read
    from cotrain.pipeline.study_files import open_study

    config = [f"{key}={json.dumps(value, default=str)}" for key, value in overrides.items()]
    with tempfile.TemporaryDirectory() as scratch:
        if isinstance(study, Mapping):
            file = Path(scratch, "study.json")
            file.write_text(json.dumps(study, default=str), encoding="utf-8")
            study = file
        _, (file,) = open_study(study, config)
        # Snakemake takes over its process's signals and event loop, so it gets one of its own.
        command = [sys.executable, "-P", "-m", "cotrain.cli", "run", str(file), *flags]
        command += ["--config", *config] if config else []
        lines = []
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, errors="replace") as run:
            for line in run.stderr or ():  # a notebook shows only what Python itself prints
                print(line, end="", file=sys.stderr)
                lines += [line.strip()] * line.startswith("error: ")
        if run.returncode:
            raise UserError("\n".join(lines) or "the study failed; the output above says why")
        tables = _current_tables(file, config)
    return {file.stem: read(str(file.parents[1]), file.stem) for file in tables}


def _current_tables(file: Path, config: Sequence[str]) -> list[Path]:
    """Return the study's CSV files, unless they are those of other settings."""
    from cotrain.pipeline.partial_runs import with_finished_runs
    from cotrain.pipeline.planner import make_plan
    from cotrain.pipeline.reconcile import changed_since, outdated

    overrides = parse_overrides(config)
    plan = with_finished_runs(make_plan(load_study([file], overrides), [file]), [file], overrides)
    plan.redo = changed_since(plan)
    if any(plan.jobs[key].rule == "collect_tables" for key in outdated(plan)):
        return []
    return sorted(plan.folder.glob("tables/*.csv"))


def play_scripted(
    method: type[Method],
    problems: Sequence[Problem],
    script: Mapping[str, Script],
    *,
    options: Mapping[str, Any] | None = None,
    train: Mapping[str, Any] | None = None,
    task: TextTask | None = None,
) -> tuple[list[Turn], Advantages]:
    """Play a method's first step without a model, and return its turns and their advantages.

    `script` says what each role writes. Each word is one token.
    """
    from cotrain.training.playing import Game

    settings = Train.model_validate(train or {})
    built = method.of(task or MathTask(), settings, options or {})
    roles = {}
    for name, voice in built.voices().items():
        prompt = Prompt(voice.template, voice.opening)
        fields = tuple(set(slots(voice.template)) - prompt.placeholders)
        roles[name] = Role(prompt, voice.stop, name, sys.maxsize, fields=fields)
    tools = {FORCE: lambda batch: [replace(_said(text), stored=True) for _, text in batch]}
    game = Game(built, roles, settings, tools)
    step = Schedule(settings, list(built.active_roles()), seed=0).step(1)
    samplers = {name: ScriptedSampler(name, script.get(name, ())) for name in roles}
    with ThreadPoolExecutor(1) as thread:  # since a notebook's own thread has an event loop
        played = thread.submit(game.play, step, problems, samplers).result()
    played.losses = []  # their gradient needs a model's probabilities
    game.credit(played, step, problems)
    return played.all_turns, played.advantages


@dataclass
class ScriptedSampler:
    role: str
    script: Script
    spoken: int = 0

    def sample(self, requests: Sequence[Request]) -> list[Completion]:
        if callable(self.script):
            return [_said(self.script(request.prompt.whole)) for request in requests]
        start, self.spoken = self.spoken, self.spoken + len(requests)
        if self.spoken > len(self.script):
            raise UserError(
                f"the script has {len(self.script)} turns for '{self.role}', "
                f"which is asked for {self.spoken}"
            )
        return list(map(_said, self.script[start : self.spoken]))


def _said(text: str) -> Completion:
    ends = [word.end() for word in re.finditer(r"\s*\S+|\s+", text)]
    return Completion(text, "stop", [0], [0] * len(ends), [0.0] * len(ends), token_ends=ends)
