"""Environments for the pool's tests, written as a user would write them."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from cotrain.errors import UserError


@dataclass
class Diary:
    """Observes all its actions so far. Some of them are orders to misbehave."""

    folder: str
    actions: list[str] = field(default_factory=list)

    def __post_init__(self):
        self.note("built")

    def note(self, event, text=""):
        with Path(self.folder, event).open("a") as file:
            file.write(f"{text or os.getpid()}\n")

    def variations(self):
        self.actions = ["disturbed"]
        return [("a", "train"), ["b", "test", False]]

    def reset(self, variation):
        self.actions = []
        return f"finish {variation}", self.step(variation)[0]

    def step(self, action):
        self.actions.append(action)
        order, _, detail = action.partition(" ")
        if detail == "once":
            if Path(self.folder, order).exists():
                order = ""
            else:
                self.note(order)
        observation = self.obey(order, detail) or ",".join(self.actions)
        return observation, int(action == "finish"), action == "finish"

    def obey(self, order, detail):
        match order:
            case "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            case "exit":
                os._exit(3)
            case "raise":
                raise RuntimeError("the roof fell in")
            case "refuse":
                raise UserError("Java is missing")
            case "outage":
                try:
                    raise TimeoutError
                except TimeoutError as error:
                    raise UserError("the download stalled") from error
            case "hang":
                self.note("hanging")
                ctypes.PyDLL(None).sleep(600)  # PyDLL holds on to the GIL
            case "sleep":
                time.sleep(float(detail))
            case "meet":
                self.note("met")
                while len(Path(self.folder, "met").read_text().split()) < 2:
                    time.sleep(0.01)
            case "pid":
                return str(os.getpid())
            case "torch":
                return str("torch" in sys.modules)
            case "chatter":
                print("chatter from Python")
                os.write(1, b"chatter from C\n")
                return f"read {sys.stdin.read()!r}"
            case "spawn":  # a child in a session of its own, and one whose parent has left
                self.note(
                    "children", subprocess.Popen(["sleep", "600"], start_new_session=True).pid
                )
                script = "sleep 600 >/dev/null & echo $!"
                orphan = subprocess.check_output(["sh", "-c", script], start_new_session=True)
                self.note("children", int(orphan))

    def solve(self, variation):
        return [["win", ["look", "finish"]]]

    def distractions(self):
        return tuple(f"undo {action}" for action in self.actions)

    def close(self):
        self.note("closed")


class NeverCloses(Diary):
    def close(self):
        time.sleep(600)


class SlowToBuild(Diary):
    def __post_init__(self):
        time.sleep(1.5)


class NeverStarts(Diary):
    def __post_init__(self):
        raise ConnectionError("no JVM answered")


class NeverLists(Diary):
    def variations(self):
        raise RuntimeError("no list")


class Canned:
    """Has only the required methods, which all return `value`."""

    def __init__(self, value):
        self.variations = self.reset = self.step = self.solve = lambda *_: value


class Incomplete:
    def reset(self, variation):
        return "goal", "observation"
