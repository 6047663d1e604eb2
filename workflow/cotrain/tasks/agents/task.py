"""Goals in a text environment, which scores each episode itself."""

import asyncio
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cotrain.core.conversation import Conversation
from cotrain.core.examples import Example
from cotrain.core.grade import Grade
from cotrain.core.play import Episode, play_all
from cotrain.core.problem import Problem
from cotrain.core.roles import Voice
from cotrain.core.segments import Level, Segment, View
from cotrain.core.tags import EXECUTOR, GENERATOR, PLANNER
from cotrain.core.turns import Turn
from cotrain.environments.task_types import type_of
from cotrain.errors import UserError
from cotrain.evaluation.scores import Metric, accuracy_names
from cotrain.store.parquet import Row
from cotrain.tasks.agents.metrics import SCHEMA, measure, record
from cotrain.tasks.agents.moves import voice_of, write_move
from cotrain.tasks.agents.trajectory import Trajectory
from cotrain.tasks.base import TaskProtocol
from cotrain.tasks.lessons import Lesson
from cotrain.tasks.search.passages import inert

SEGMENTS_AT_ONCE = 256  # each turn holds its whole context, which adds up in a long episode


class AgentTask(TaskProtocol):
    needs = ("environment",)
    offers = ("grades", "environment", "trajectories")
    usual_roles = (PLANNER, EXECUTOR)
    schema = graded_schema = SCHEMA
    lead_role = EXECUTOR

    def __init__(self, observation_words: int | None = None) -> None:
        self._words = observation_words

    def task_type_of(self, problem: Problem) -> str | None:
        return type_of(problem.id)

    def levels(self, roles: Collection[str]) -> dict[str, Level]:
        if PLANNER in roles and EXECUTOR in roles:
            return {PLANNER: "high", EXECUTOR: "low"}
        return {role: "flat" for role in (EXECUTOR, GENERATOR) if role in roles}

    def voices(self, roles: Collection[str], stepwise: bool = False) -> dict[str, Voice]:
        levels = self.levels({*roles, EXECUTOR}).items()
        own = {r: replace(self.voice(level), policy=r) for r, level in levels if r != GENERATOR}
        return own | {GENERATOR: replace(self.voice("flat"), like=EXECUTOR)}

    def voice(self, level: Level) -> Voice:
        voice = voice_of(level)
        return replace(voice, template=self.word(voice.template))

    def show(self, view: View) -> str:
        done = f"\nActions: {'; '.join(view.actions)}" if view.actions else ""
        observation = " ".join(view.observation.split()[: self._words])
        return inert(f"{done}\nObservation: {observation}\n")

    def start(self, episode: Episode, max_steps: int | None = None) -> Trajectory:
        """Return one rollout's hold on the environment, to be entered with `async with`."""
        return Trajectory(episode, self.show, max_steps or self.max_steps)

    async def attempts(self, episode: Episode, role: str, n: int, **asking: Any) -> list[Turn]:
        async def attempt(branch: Episode) -> Turn:
            async with self.start(branch) as trajectory:
                await trajectory.play(role, one_sample=True)
            return branch.turns[-1]

        return await asyncio.gather(*(attempt(episode.branch()) for _ in range(n)))

    async def respond(self, episode: Episode) -> Turn:
        async with self.start(episode) as trajectory:
            await trajectory.play(next(iter(self.levels(episode.roles))))
        return episode.turns[-1]

    async def score(self, episode: Episode, problem: Problem, response: Turn) -> Grade:
        if response.grade is None:
            raise UserError(f"{response.id} is no turn of an episode that has ended")
        return response.grade

    def record(self, episode: Episode, response: Turn) -> Row:
        if "trajectory" not in episode.info:
            raise UserError("`respond` must play an episode, by `self.task.start(episode)`")
        return record(episode.info["trajectory"], episode.info.get("keep_ids", False))

    def graded(self, rows: Sequence[Row], problems: Mapping[str, Problem]) -> list[Row]:
        return list(rows)

    def compared_metrics(self, role: str, samples: int, judged: int | None) -> set[str]:
        names = {"success", "score", *accuracy_names(samples), *["sampled_score"] * bool(samples)}
        return names if role == self.lead_role else set()

    def metrics(self, rows: Sequence[Row], problems: Mapping[str, Problem]) -> Iterable[Metric]:
        return measure(rows)

    def examples(self, lesson: Lesson) -> tuple[list[Example], dict[str, int]]:
        segments = [segment for segment in lesson.segments if segment.level in lesson.prompts]
        if not (rows := self._rows(lesson, segments)):
            raise UserError(
                "every segment is longer than the model's context; set observation_words"
            )
        return rows, {"segments": len(segments), "dropped_overflow": len(segments) - len(rows)}

    async def replay(self, episode: Episode, role: str, segment: Segment) -> Conversation:
        """Teacher-force a stored segment on a role, as far as its context reaches."""
        conversation = Conversation(episode, role, {"question": segment.goal}, one_sample=False)
        for move in segment.moves:
            conversation.observe(self.show(move.view))
            turn = await conversation.speak(forced=write_move(segment.level, move))
            if turn.overflowed:
                break
            turn.rewards = {"outcome": move.reward}
        return conversation

    def _rows(self, lesson: Lesson, segments: Sequence[Segment]) -> list[Example]:
        """Return a row for each segment that the model's context can hold."""

        async def play(episode: Episode) -> Example | None:
            segment = segments[int(episode.problem.id)]
            said = await self.replay(episode, segment.level, segment)
            return None if said.overflowed else Example.of([t.completion for t in said.turns])

        problems, rows = [Problem(str(place), "") for place in range(len(segments))], []
        for start in range(0, len(problems), SEGMENTS_AT_ONCE):
            batch = problems[start : start + SEGMENTS_AT_ONCE]
            rows += play_all(play, batch, lesson.roles, {}, tools=lesson.tools)
        return list(filter(None, rows))
