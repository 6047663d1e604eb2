"""Gather what a job's supervised rows are made from."""

from collections.abc import Iterator
from contextlib import contextmanager

from cotrain.engines.renderer import Renderer
from cotrain.pipeline.specs import PretrainSpec, SftSpec
from cotrain.runtime.context import Context
from cotrain.runtime.toolbox import open_tools
from cotrain.tasks.agents.stored import read_segments
from cotrain.tasks.lessons import Lesson


@contextmanager
def open_lesson(
    spec: SftSpec | PretrainSpec, renderer: Renderer, context: Context
) -> Iterator[Lesson]:
    plan, own = context.plan, spec.dialogue
    with open_tools(own.toolbox if own else None, plan, lambda _: renderer, context.world) as tools:
        yield Lesson(
            spec.prompts,
            renderer,
            context.problems(spec.data / "train.parquet"),
            own.build(spec.task.build()) if own else None,
            tools,
            segments=read_segments(plan.path(spec.experience)) if spec.experience else (),
        )
