"""What agents in a text environment are shown, and how their words are read."""

import re

from cotrain.config.base import Section
from cotrain.core.roles import Voice
from cotrain.core.segments import Level, Move, View
from cotrain.environments import house
from cotrain.tasks.formats import last_block
from cotrain.tasks.qa import inert

PLANNER = "planner"
EXECUTOR = "executor"

_TAGS: dict[Level, str] = {"high": "subtask", "low": "action", "flat": "action"}
_TEMPLATES: dict[Level, str] = {
    "high": (
        "You plan a task in a text world, and an executor acts for you. Each time, name the next "
        "subtask in a few words inside <subtask> </subtask>.\n\nTask: {question}\n"
    ),
    "low": (
        "You carry out one subtask in a text world. Each time, write <action>a command; False"
        "</action>, with True for False if that command finishes it.\n\nSubtask: {question}\n"
    ),
    "flat": (
        "You carry out a task in a text world. Each time, write one command inside <action> "
        "</action>.\n\nTask: {question}\n"
    ),
}
_FLAG = re.compile(r";\s*(true|false)\W*\Z", re.IGNORECASE)


class AgentTask(Section):
    observation_words: int | None = None

    def voice(self, level: Level) -> Voice:
        return Voice(_TEMPLATES[level], f"<{_TAGS[level]}>", f"</{_TAGS[level]}>")

    def show(self, view: View) -> str:
        done = f"\nActions: {'; '.join(view.actions)}" if view.actions else ""
        observation = " ".join(view.observation.split()[: self.observation_words])
        return inert(f"{done}\nObservation: {observation}\n")


class HouseTask(AgentTask):
    """For the lab model, which cannot read instructions."""

    def voice(self, level: Level) -> Voice:
        usual = super().voice(level)
        return Voice("{question} ", usual.opening, usual.stop)

    def vocabulary(self) -> list[str]:
        tags = [f"<{slash}{tag}>" for tag in ("subtask", "action") for slash in ("", "/")]
        return [*tags, "Actions:", "Observation:", ";", "True", "False", *house.WORDS]


def write_move(level: Level, move: Move) -> str:
    flag = f"; {move.hands_back}" if level == "low" else ""
    return f"<{_TAGS[level]}>{inert(move.text)}{flag}</{_TAGS[level]}>"


def read_move(level: Level, view: View, said: str) -> Move | None:
    """An executor that leaves out its flag keeps control."""
    text = last_block(said, _TAGS[level]) or ""
    flag = _FLAG.search(text) if level == "low" else None
    words = text[: flag.start() if flag else None].split()
    hands_back = flag is not None and flag[1].lower() == "true"
    return Move(view, " ".join(words), hands_back=hands_back) if words else None
