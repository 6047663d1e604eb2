"""What the lab model is taught of the text world in `environments/house.py`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from cotrain.config.policy import LabModel
from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt
from cotrain.core.segments import Level
from cotrain.environments import house
from cotrain.tasks.agents.task import AgentTask
from cotrain.tasks.lab.base import LabTask
from cotrain.tasks.lessons import Examples, Lesson

CHECKED_SEGMENTS = 200


class HouseTask(LabTask, AgentTask):
    tags = ("subtask", "action")

    def words(self, settings: LabModel) -> list[str]:
        return ["Actions:", "Observation:", ";", "True", "False", *house.WORDS]

    def pretraining(
        self, lesson: Lesson, validation: Sequence[Problem], settings: LabModel
    ) -> tuple[Examples, Examples]:
        """Teach all qualities and levels, and check on the expert's among the last tenth."""
        taught, checked = {}, {}
        for level in get_args(Level):
            voice = self.voice(level)
            lesson = replace(lesson, prompts={level: Prompt(voice.template, voice.opening)})
            own = [segment for segment in lesson.segments if segment.level == level]
            cut = len(own) * 9 // 10
            expert = [segment for segment in own[cut:] if segment.source == "expert"]
            taught[level] = self._rows(lesson, own[:cut])
            checked[level] = self._rows(lesson, expert[:CHECKED_SEGMENTS])
        return taught, checked
