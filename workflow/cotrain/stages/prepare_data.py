"""Read or generate problems, and fix their splits."""

import json
import logging
from dataclasses import replace
from functools import partial
from itertools import chain

from cotrain.config.data import GENERATED, HUB_PREFIX, Data, Source
from cotrain.core.problem import Problem
from cotrain.core.seeds import rng
from cotrain.core.tags import format_solution, without_tags
from cotrain.data.labelled_steps import read_labelled
from cotrain.data.parquet import write_problems
from cotrain.data.splits import SPLITS, held_out, make_splits, merge
from cotrain.errors import UserError
from cotrain.grading import final_answer
from cotrain.pipeline.environment_specs import EnvironmentSpec
from cotrain.pipeline.specs import DataSpec
from cotrain.runtime.context import Context
from cotrain.runtime.toolbox import open_environments
from cotrain.store.atomic import atomic, write_json
from cotrain.store.parquet import write_rows
from cotrain.tasks.answers.steps import format_step
from cotrain.tasks.sources import generated_splits, read_source

log = logging.getLogger(__name__)


def run(spec: DataSpec, context: Context) -> None:
    if spec.labelled_steps:
        _prepare_labelled(spec, context)
        return
    settings = spec.settings
    skipped: list[str] = []
    if spec.parts:
        parts = {
            name: {split: context.problems(part / f"{split}.parquet") for split in SPLITS}
            for name, part in spec.parts.items()
        }
        splits, counts = merge(parts, settings.seed)
    elif spec.environment:
        splits, counts = _variations(spec.environment, settings.seed, context)
    elif spec.training:
        seen = context.problems(spec.training)
        test, counts = held_out(_read(spec, context, skipped), seen, settings.seed)
        # A model that was trained through its chat template is tested through it.
        if (is_chat := any(problem.is_chat for problem in seen)) or spec.judged:
            test = [replace(problem, is_chat=is_chat) for problem in test]
        splits = {"test": test}
    else:
        is_generated = settings.source in GENERATED
        splits, counts = make_splits(
            _generate(settings, context) if is_generated else _read(spec, context, skipped),
            validation_size=settings.validation_size,
            test_size=settings.test_size,
            seed=settings.seed,
            by_article=spec.reading or spec.debate,
        )
    held = (problem for split in splits.keys() - {"train"} for problem in splits[split])
    if spec.qa and not all(problem.has_gold for problem in held):
        raise UserError(
            "data: dialogues are evaluated against answers; name a validation_file and a test_file"
        )
    for split, problems in splits.items():
        write_problems(context.output(f"{split}.parquet"), problems)
    counts["skipped"] = len(skipped)
    write_json(context.output("counts.json"), counts)
    log.info(", ".join(f"{name} {count}" for name, count in counts.items()))


def _prepare_labelled(spec: DataSpec, context: Context) -> None:
    """Store each solution as a problem with one response, in the generator's format."""
    file = spec.files.get("source")
    source = str(context.plan.path(file)) if file else spec.settings.source
    skipped: list[str] = []
    settings = Source(source=source, encoding=spec.settings.encoding)
    solutions = read_labelled(settings, context.plan.store / "downloads", skipped)
    responses = [
        {
            "problem_id": solution.id,
            "kind": "greedy",
            "index": 0,
            "text": format_solution(
                "".join(format_step(without_tags(step)) for step in solution.steps),
                final_answer(solution.steps[-1]) or "",
            ),
            "steps": len(solution.steps),
            "first_error": solution.first_error,
        }
        for solution in solutions
    ]
    write_problems(context.output("test.parquet"), [Problem(s.id, s.question) for s in solutions])
    write_rows(context.output("responses.parquet"), responses)
    sound = sum(solution.first_error is None for solution in solutions)
    counts = {"read": len(solutions), "without_error": sound, "skipped": len(skipped)}
    write_json(context.output("counts.json"), counts)


def _variations(
    environment: EnvironmentSpec, seed: int, context: Context
) -> tuple[dict[str, list[Problem]], dict[str, int]]:
    """Shuffle the variations, so that a split's first few are a fair sample of its task types."""
    with open_environments(environment, context.plan) as pool:
        variations = sorted(pool.variations())
    splits: dict[str, list[Problem]] = {split: [] for split in SPLITS}
    for name, split, seen in rng(seed, "variations").sample(variations, len(variations)):
        splits[split].append(Problem(name, name, subset="seen" if seen else "unseen"))
    if empty := [name for name, problems in splits.items() if not problems]:
        raise UserError(f"{environment.name} has no {empty[0]} variations with these settings")
    counts = {split: len(problems) for split, problems in splits.items()}
    return splits, counts | {"test_unseen": sum(p.subset == "unseen" for p in splits["test"])}


def _generate(settings: Data, context: Context) -> dict[str, list[Problem]]:
    corpus, splits = generated_splits(settings)
    if rows := [{"id": p.id, "contents": f'"{p.title}"\n{p.text}'} for p in corpus]:
        with atomic(context.output("corpus.jsonl")) as scratch:
            scratch.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    return splits


def _read(spec: DataSpec, context: Context, skipped: list[str]) -> dict[str, list[Problem]]:
    settings = spec.settings
    named, downloads = dict(spec.files), context.plan.store / "downloads"
    if settings.source == HUB_PREFIX:  # a folder, of which `datasets` might keep a stale copy
        folder, downloads = context.plan.path(named.pop("source")), context.entry.work
        settings = settings.model_copy(update={"source": f"{HUB_PREFIX}{folder}"})

    def read(source: Source, unlabelled: bool) -> dict[str, list[Problem]]:
        attempt = partial(
            read_source,
            source,
            downloads,
            spec.layout,
            passages=settings.passages,
            test_only=bool(spec.training),
        )
        faults: list[str] = []
        try:
            # Studies with and without labels share this job's key, so they must skip alike.
            splits = attempt(skipped=faults)
        except UserError as error:
            if not unlabelled or error.may_pass():
                raise
            splits = attempt(skipped=(faults := []), need_answers=False)
        skipped.extend(faults)
        if not spec.task:
            return splits
        kept = {split: spec.task.build().well_formed(own) for split, own in splits.items()}
        skipped.extend(
            {p.id for p in chain(*splits.values())} - {p.id for p in chain(*kept.values())}
        )
        return kept

    files = {
        name: read(
            settings.model_copy(update={"source": str(context.plan.path(file))}),
            spec.unlabelled and name == "source",
        )["train"]
        for name, file in named.items()
    }
    if "source" in files:
        return {"train": files.pop("source")} | files
    given = read(settings, spec.unlabelled)
    if files and list(given) == ["test"]:  # its only split is the pool, and must not be replaced
        given = {"train": given["test"]}
    return given | files
