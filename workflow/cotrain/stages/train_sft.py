"""Fit a policy to its task's or its method's demonstrations, to generated data sets, or a file."""

import logging
import math
from dataclasses import replace

from cotrain.core.examples import Example
from cotrain.core.seeds import derive_seed
from cotrain.data.parquet import read_problems
from cotrain.engines.learning.supervised import Recipe, fine_tune
from cotrain.engines.models import ModelLoader
from cotrain.errors import UserError
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.specs import SftSpec
from cotrain.runtime.context import Context
from cotrain.runtime.datasets import dataset_examples
from cotrain.runtime.room import check_ahead
from cotrain.runtime.toolbox import supporting_titles
from cotrain.store.atomic import write_json
from cotrain.store.parquet import read_rows, write_rows
from cotrain.tasks.lessons import Lesson
from cotrain.training.lessons import open_lesson
from cotrain.training.ready_made import ready_made_examples

log = logging.getLogger(__name__)


def run(spec: SftSpec, context: Context) -> None:
    settings = spec.settings
    assert settings.lora != "policy"
    check_ahead(spec.start, spec.data, context)
    start = context.plan.weights(spec.start)
    loader = ModelLoader(context.compute.sharding, compact=False)
    policy = loader.trainable(start, settings.lora, derive_seed(spec.seed, "SFT adapter"))
    limit = min(settings.max_length, policy.renderer.context_length)
    with open_lesson(spec, policy.renderer, context) as lesson:
        lesson, leads = replace(lesson, max_length=limit), context.world.leads
        encoded, counts = context.world.broadcast(
            _rows(spec, lesson, context.plan) if leads else ([], {})
        )
    examples = [example for example in encoded if len(example.ids) <= limit]
    if not examples:
        raise UserError(f"sft.max_length: all {len(encoded)} rows are longer than {limit} tokens")
    if 2 * len(examples) < len(encoded):
        log.warning(
            "sft.max_length: only %d of %d rows fit in %d tokens",
            len(examples),
            len(encoded),
            limit,
        )

    recipe = Recipe(
        steps=settings.steps or math.ceil(settings.epochs * len(examples) / settings.batch_size),
        batch_size=settings.batch_size,
        learning_rate=settings.learning_rate,
        warmup_steps=settings.warmup_steps,
        schedule="cosine",
        seed=spec.seed,
    )
    counts |= {"dropped_too_long": len(encoded) - len(examples), "steps": recipe.steps}
    log.info(", ".join(f"{name} {count}" for name, count in counts.items()))
    state, losses = fine_tune(policy, examples, recipe, context, context.entry.work)
    weights = state.whole_weights(context.world.leads)
    if context.world.leads:
        policy.save(context.output("policy"), weights)
        write_rows(context.output("steps.parquet"), losses)
        write_json(context.output("counts.json"), counts)


def _rows(spec: SftSpec, lesson: Lesson, plan: Plan) -> tuple[list[Example], dict[str, int]]:
    if spec.file:
        splits = (plan.path(spec.data / f"{split}.parquet") for split in ("validation", "test"))
        held_out = [problem for file in splits for problem in read_problems(file)]
        file, (form,) = plan.path(spec.file), spec.prompts.values()
        return ready_made_examples(file, spec.settings.encoding, form, held_out, lesson.renderer)
    if folders := list(map(plan.path, spec.datasets)):
        rows = [row for folder in folders for row in dataset_examples(folder, lesson.renderer)]
        return rows, {"rows": len(rows)}
    if spec.dialogue and (toolbox := spec.dialogue.toolbox).search:
        lesson = replace(lesson, titles=supporting_titles(toolbox, plan, lesson.problems))
    critiques = read_rows(plan.path(spec.critiques / "critiques.parquet")) if spec.critiques else ()
    settings, takes_all = spec.settings, spec.settings.trajectories == "all"
    segments = [s for s in lesson.segments if takes_all or s.source in ("expert", "file")]
    wanted = settings.steps and settings.steps * settings.batch_size
    lesson = replace(lesson, critiques=critiques, segments=segments, wanted=wanted)
    return spec.task.build().examples(lesson)
