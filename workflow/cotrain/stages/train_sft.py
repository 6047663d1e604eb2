"""Role SFT: worked solutions, critiques, a mix of the two, dialogues or trajectories."""

import logging
import math
from collections import defaultdict
from itertools import cycle, islice

from cotrain.core.roles import Prompt
from cotrain.core.seeds import derive_seed
from cotrain.engines.learning.examples import Example, encode_example
from cotrain.engines.learning.supervised import Recipe, fine_tune
from cotrain.engines.models import LoadedPolicy, ModelLoader
from cotrain.errors import UserError
from cotrain.pipeline.keys import Ref
from cotrain.pipeline.specs import DialogueSpec, SftSpec
from cotrain.stages.context import Context
from cotrain.stages.demonstrations import Demonstrator, segment_examples
from cotrain.stages.toolbox import open_tools, supporting_titles
from cotrain.store.atomic import write_json
from cotrain.store.parquet import read_rows, write_rows
from cotrain.store.segments import read_segments
from cotrain.tasks.agents import AgentTask
from cotrain.tasks.formats import EVALUATOR, GENERATOR
from cotrain.tasks.qa import REASONER

Pair = tuple[Prompt, str]

log = logging.getLogger(__name__)


def run(spec: SftSpec, context: Context) -> None:
    settings = spec.settings
    assert settings.lora != "policy"
    start = context.plan.weights(spec.start)
    loader = ModelLoader(context.compute.sharding, compact=False)
    policy = loader.trainable(start, settings.lora, derive_seed(spec.seed, "SFT adapter"))
    if spec.dialogue:
        encoded, counts = _dialogues(spec, spec.dialogue, policy, context)
    elif spec.experience:
        encoded, counts = _trajectories(spec, spec.experience, policy, context)
    else:
        encoded, counts = _single_turns(spec, policy, context)
    limit = _longest_row(spec, policy)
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
    weights = state.whole_weights(context.team.leads)
    if context.team.leads:
        policy.save(context.output("policy"), weights)
        write_rows(context.output("steps.parquet"), losses)
        write_json(context.output("counts.json"), counts)


def _longest_row(spec: SftSpec, policy: LoadedPolicy) -> int:
    return min(spec.settings.max_length, policy.codec.context_length)


def _dialogues(
    spec: SftSpec, dialogue: DialogueSpec, policy: LoadedPolicy, context: Context
) -> tuple[list[Example], dict[str, int]]:
    """Demonstrate training problems in order, until the usable dialogues fill all steps."""
    problems, steps = context.problems(spec.data / "train.parquet"), spec.settings.steps
    wanted = steps * spec.settings.batch_size if steps else len(problems)
    by_role: dict[str, list[Example]] = defaultdict(list)
    tried, usable, limit = 0, 0, _longest_row(spec, policy)
    with open_tools(dialogue.toolbox, context, lambda role: policy.codec) as tools:
        if context.team.leads:
            method = dialogue.build(spec.task)
            titles = supporting_titles(dialogue.toolbox, context, problems)
            demonstrator = Demonstrator(method, spec.prompts, policy.codec, tools)
            while usable < wanted and (batch := problems[tried : tried + wanted]):
                found = demonstrator.examples(batch, lambda p: method.task.tutor(p, titles))
                for role, examples in found.items():
                    by_role[role] += examples
                tried += len(batch)
                usable += sum(len(example.ids) <= limit for example in found[REASONER])
    by_role, tried = context.team.broadcast((by_role, tried))
    grounded = len(by_role[REASONER])
    if not grounded:
        raise UserError(
            f"sft: no search led to the answer of any of {tried} training problems; "
            "check that the corpus belongs to them, or set sft to null"
        )
    if 2 * grounded < tried:
        log.warning(
            "sft: searches led to the answer of only %d of %d training problems; "
            "check that the corpus belongs to them, or raise top_k or search_turns",
            grounded,
            tried,
        )
    counts = {f"{role}_rows": len(examples) for role, examples in by_role.items()}
    counts |= {"dropped_ungrounded": tried - grounded, "problems_not_needed": len(problems) - tried}
    return [example for examples in by_role.values() for example in examples], counts


def _trajectories(
    spec: SftSpec, experience: Ref, policy: LoadedPolicy, context: Context
) -> tuple[list[Example], dict[str, int]]:
    task, takes_all = spec.task.build(), spec.settings.trajectories == "all"
    assert isinstance(task, AgentTask)
    segments = [
        segment
        for segment in read_segments(context.plan.path(experience))
        if segment.level in spec.prompts and (takes_all or segment.source in ("expert", "file"))
    ]
    examples = segment_examples(segments, task, spec.prompts, policy.codec)
    if not examples:
        raise UserError("every segment is longer than the model's context; set observation_words")
    return examples, {"segments": len(segments), "dropped_overflow": len(segments) - len(examples)}


def _single_turns(
    spec: SftSpec, policy: LoadedPolicy, context: Context
) -> tuple[list[Example], dict[str, int]]:
    critiques = _critiques(spec, context)
    solutions = _solutions(spec, context)
    if critiques:  # a mix has one worked solution for each critique
        solutions = list(islice(cycle(solutions), len(critiques)))
    encoded = [encode_example(policy, prompt, target) for prompt, target in solutions + critiques]
    return encoded, {"generator_rows": len(solutions), "evaluator_rows": len(critiques)}


def _solutions(spec: SftSpec, context: Context) -> list[Pair]:
    if GENERATOR not in spec.prompts:
        return []
    task = spec.task.single_turn()
    pairs = [
        (spec.prompts[GENERATOR].fill(question=problem.question), target)
        for problem in context.problems(spec.data / "train.parquet")
        if (target := task.demonstration(problem))
    ]
    if not pairs:
        raise UserError(
            "sft.data: no training problem has a worked solution; "
            "name its column in data.columns.solution, or set sft to null"
        )
    return pairs


def _critiques(spec: SftSpec, context: Context) -> list[Pair]:
    if spec.critiques is None:
        return []
    prompt, show = spec.prompts[EVALUATOR], spec.task.single_turn().show
    return [
        (prompt.fill(question=row["question"], **show(row["response"])), row["critique"])
        for row in read_rows(context.plan.path(spec.critiques / "critiques.parquet"))
    ]
