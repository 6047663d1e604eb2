"""Train the lab's tiny model from scratch, on flawed examples of every role's turns."""

import logging
from collections.abc import Sequence
from typing import get_args

import torch

from cotrain.config.policy import LabModel
from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt
from cotrain.core.seeds import rng
from cotrain.core.segments import Level
from cotrain.engines.lab_model import new_lab_model
from cotrain.engines.learning.examples import NO_LOSS, Example, encode_example
from cotrain.engines.learning.supervised import Recipe, fine_tune
from cotrain.engines.models import LoadedPolicy
from cotrain.engines.padding import model_inputs, pad_left
from cotrain.errors import UserError
from cotrain.methods.cooper import Cooper
from cotrain.pipeline.specs import PretrainSpec
from cotrain.stages.context import Context
from cotrain.stages.demonstrations import Demonstrator, segment_examples
from cotrain.stages.toolbox import open_tools
from cotrain.store.atomic import write_json
from cotrain.store.parquet import write_rows
from cotrain.store.segments import read_segments
from cotrain.tasks.agents import HouseTask
from cotrain.tasks.arithmetic import ArithmeticTask
from cotrain.tasks.facts import FactsTask, FactsTutor
from cotrain.tasks.flaws import Flaws
from cotrain.tasks.formats import EVALUATOR, GENERATOR, OPENING, SCORER
from cotrain.tasks.proposals import PROPOSER, PROPOSING, SCREENER, SCREENING
from cotrain.tasks.qa import REASONER

STEPS_BETWEEN_CHECKS = 100
CHECKED_PROBLEMS = 200
WARMUP_STEPS = 50
PROPOSAL_WORDS = ("<question>", "</question>", "<score>", "</score>", "1", "10")

Examples = dict[str, list[Example]]  # by role

log = logging.getLogger(__name__)


def run(spec: PretrainSpec, context: Context) -> None:
    task, settings = spec.task.build(), spec.settings
    context.compute = context.compute.model_copy(update={"sharding": "none"})  # it is tiny
    assert isinstance(task, ArithmeticTask | FactsTask | HouseTask)
    for lesson in ("proposes", "scorer"):
        if getattr(settings, lesson) and not isinstance(task, ArithmeticTask):
            raise UserError(f"lab.{lesson}: only for data.source: arithmetic")
    further = PROPOSAL_WORDS if settings.proposes else ()
    policy = new_lab_model(list(dict.fromkeys([*task.vocabulary(), *further])), settings)
    training = context.problems(spec.data / "train.parquet")
    validation = context.problems(spec.data / "validation.parquet")[:CHECKED_PROBLEMS]
    needed = settings.max_steps * settings.batch_size // 2 + 1
    if isinstance(task, FactsTask):
        taught, checked = _dialogues(spec, policy, training[:needed], validation, context)
    elif isinstance(task, HouseTask):
        taught, checked = _episodes(spec, task, policy, context)
    else:
        flaws = Flaws(task, task.settings.slip_rate, settings.habits, settings.leniency)
        taught, checked = _arithmetic(
            policy, flaws, settings, training[:needed], validation, needed // 4
        )

    def scores() -> dict[str, float]:
        shown = {role: rows for role, rows in checked.items() if rows}  # few problems may miss one
        return {f"exact_{role}": _exact_share(policy, rows) for role, rows in shown.items()}

    # Learning starts suddenly, at a step that varies, so a fixed count would be wasteful or short.
    def good_enough(step: int) -> bool:
        return (
            step % STEPS_BETWEEN_CHECKS == 0
            and min(scores().values(), default=0) >= settings.target
        )

    recipe = Recipe(
        steps=settings.max_steps,
        batch_size=settings.batch_size,
        learning_rate=settings.learning_rate,
        warmup_steps=WARMUP_STEPS,
        schedule="constant_with_warmup",
        seed=0,
    )
    examples = [example for of_role in taught.values() for example in of_role]
    _, losses = fine_tune(policy, examples, recipe, context, context.entry.work, good_enough)
    final = scores()
    if min(final.values(), default=0) < settings.target:
        log.warning("the model missed lab.target within lab.max_steps: %s", final)
    policy.save(context.output("policy"))
    write_rows(context.output("steps.parquet"), losses)
    write_json(context.output("counts.json"), {"steps": len(losses), **final})


def _dialogues(
    spec: PretrainSpec,
    policy: LoadedPolicy,
    training: Sequence[Problem],
    validation: Sequence[Problem],
    context: Context,
) -> tuple[Examples, Examples]:
    """Validation takes no shortcut, or training would end before the boss can be looked up."""
    assert spec.dialogue is not None
    habits, leniency = spec.settings.habits, spec.settings.leniency
    with open_tools(spec.dialogue.toolbox, context, lambda role: policy.codec) as tools:
        shown = Demonstrator(spec.dialogue.build(spec.task), spec.prompts, policy.codec, tools)
        taught = shown.examples(training, lambda p: FactsTutor(p, habits, leniency))
        checked = shown.examples(validation, lambda p: FactsTutor(p, 0, leniency > 0.5))
    for example in checked[REASONER]:  # its first word is the choice that it is taught to botch
        first = next(place for place, label in enumerate(example.labels) if label != NO_LOSS)
        example.labels[first] = NO_LOSS
    return taught, checked


def _episodes(
    spec: PretrainSpec, task: HouseTask, policy: LoadedPolicy, context: Context
) -> tuple[Examples, Examples]:
    """Of all qualities and levels. The expert's among the last tenth are for checking."""
    assert spec.experience is not None
    segments = read_segments(context.plan.path(spec.experience))
    taught, checked = {}, {}
    for level in get_args(Level):
        voice = task.voice(level)
        prompts = {level: Prompt(voice.template, voice.opening)}
        own = [segment for segment in segments if segment.level == level]
        cut = len(own) * 9 // 10
        expert = [segment for segment in own[cut:] if segment.source == "expert"]
        taught[level] = segment_examples(own[:cut], task, prompts, policy.codec)
        if expert:
            checked[level] = segment_examples(
                expert[:CHECKED_PROBLEMS], task, prompts, policy.codec
            )
    return taught, checked


def _arithmetic(
    policy: LoadedPolicy,
    flaws: Flaws,
    settings: LabModel,
    training: Sequence[Problem],
    validation: Sequence[Problem],
    proposals: int,
) -> tuple[Examples, Examples]:
    if settings.scorer:
        return _scorings(policy, flaws, training), _scorings(policy, flaws, validation)
    taught = _examples(policy, training, flaws, flaws)
    checked = _examples(policy, validation, flaws, flaws.usual())
    if settings.proposes:
        taught |= _proposals(policy, flaws.task, training[:proposals])
        checked[SCREENER] = _proposals(policy, flaws.task, validation)[SCREENER]
    return taught, checked


def _scorings(policy: LoadedPolicy, flaws: Flaws, problems: Sequence[Problem]) -> Examples:
    """Flawed solutions, with references that about half of them end in."""
    task, chance = flaws.task, rng("pretraining scores")
    voice = Cooper.voices(task)[SCORER]
    examples = []
    for problem in problems:
        solution = flaws.attempt(problem, chance)
        given = str(task.answer(problem, solution))
        reference = chance.choice([given, str(chance.randrange(task.settings.modulus))])
        prompt = Prompt(voice.template, voice.opening).fill(
            question=problem.question, response=solution, reference=reference
        )
        verdict = "correct" if reference == given else "wrong"
        examples.append(encode_example(policy, prompt, f"<verify>{verdict}</verify>"))
    return {SCORER: examples}


def _examples(
    policy: LoadedPolicy, problems: Sequence[Problem], shown: Flaws, written: Flaws
) -> Examples:
    """The solutions to judge have the flaws `shown`, and the targets those `written`."""
    prompts = {role: Prompt(text, OPENING[role]) for role, text in shown.task.prompts().items()}
    examples: Examples = {GENERATOR: [], EVALUATOR: []}
    chance = rng("pretraining slips")
    for problem in problems:
        judged = shown.attempt(problem, chance)
        targets = {
            GENERATOR: written.attempt(problem, chance),
            EVALUATOR: written.critique(judged, chance),
        }
        for role, target in targets.items():
            prompt = prompts[role].fill(question=problem.question, response=judged)
            examples[role].append(encode_example(policy, prompt, target))
    return examples


def _proposals(policy: LoadedPolicy, task: ArithmeticTask, problems: Sequence[Problem]) -> Examples:
    """Questions that owe nothing to their example, and ratings of whole and of broken ones."""
    propose, screen = (Prompt(task.word(v.template), v.opening) for v in (PROPOSING, SCREENING))
    examples: Examples = {PROPOSER: [], SCREENER: []}
    chance = rng("pretraining proposals")
    for problem in problems:
        prompt = propose.fill(question=chance.choice(["", chance.choice(problems).question]))
        target = f"<question>{problem.question}</question>"
        examples[PROPOSER].append(encode_example(policy, prompt, target))
        words, whole = problem.question.split(), chance.random() < 0.5
        if not whole:
            start = chance.randrange(len(words))
            del words[start : start + chance.randint(1, 3)]
        prompt, target = (
            screen.fill(question=" ".join(words)),
            f"<score>{10 if whole else 1}</score>",
        )
        examples[SCREENER].append(encode_example(policy, prompt, target))
    return examples


@torch.no_grad()
def _exact_share(policy: LoadedPolicy, examples: Sequence[Example]) -> float:
    """How many targets greedy decoding would write exactly, found in one forward pass."""
    device = policy.model.device
    targets, mask = pad_left([example.labels[1:] for example in examples], torch.long, device)
    inputs = model_inputs([example.ids[:-1] for example in examples], device)
    guesses = policy.model(**inputs).logits.argmax(-1)
    return ((guesses == targets) | ~mask | (targets == NO_LOSS)).all(-1).double().mean().item()
