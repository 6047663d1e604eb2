"""The specs of the rules that lead from problems to the report."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from cotrain import sandbox
from cotrain.config.base import Section
from cotrain.config.credentials import read_key
from cotrain.config.data import GENERATED, Data
from cotrain.config.policy import Critiques, LabModel, Lora, Optimizer, Sft
from cotrain.config.sandbox import Sandbox
from cotrain.config.training import Train
from cotrain.core.roles import Prompt, Role
from cotrain.core.schedule import Schedule
from cotrain.core.segments import Level
from cotrain.core.user_code import UserCode
from cotrain.errors import UserError
from cotrain.methods import METHODS, method_class
from cotrain.methods.base import RoundMethod
from cotrain.methods.searching import DialogueMethod
from cotrain.pipeline.environment_specs import EnvironmentSpec
from cotrain.pipeline.keys import Ref, Spec, WeightsRef, find
from cotrain.pipeline.retrieval_specs import SearchSpec
from cotrain.store.atomic import read_json
from cotrain.tasks import TaskSpec

PYTHON_TOOL = "python"
_UNSAFE = {"toolbox": {"sandbox": {"unsafe"}}}  # it permits a job, and changes no result


class UserTool(Section):
    file: Ref
    function: str


class Toolbox(Section):
    search: SearchSpec | None  # without one, every search finds nothing
    user_tools: dict[str, UserTool] = Field(default_factory=dict)
    environment: EnvironmentSpec | None = None
    sandbox: Sandbox | None = None  # for the built-in tool that runs Python

    def check_ready(self) -> None:
        if self.sandbox:
            sandbox.check(self.sandbox)


class DialogueSpec(Section):
    """How a method's roles talk, without how they are rewarded."""

    method: str
    rules: dict[str, Any]
    toolbox: Toolbox

    def build(self, task: TaskSpec) -> DialogueMethod:
        kind = METHODS[self.method]
        assert issubclass(kind, DialogueMethod)
        return kind(task.build(), 1, kind.Options(**self.rules))

    def without_search(self) -> "DialogueSpec":
        return self._with(self.toolbox.model_copy(update={"search": None}))

    def as_demonstrated(self) -> "DialogueSpec":
        """No demonstration calls a user's tool, so editing one must not repeat SFT."""
        return self._with(Toolbox(search=self.toolbox.search))

    def _with(self, toolbox: Toolbox) -> "DialogueSpec":
        return self.model_copy(update={"toolbox": toolbox})


class AgentSpec(Section):
    """How agents are examined in an environment, whichever method trained them."""

    levels: dict[str, Level]  # by role
    max_steps: int
    toolbox: Toolbox
    critics: dict[str, Ref] = Field(default_factory=dict)  # whose values are to be shown


class DataSpec(Spec):
    rule = "prepare_data"
    unkeyed: ClassVar = {"unlabelled": True}

    settings: Data  # without file names
    files: dict[str, Ref]  # "source", "validation" and "test", where they are files
    checksums: dict[str, str] = Field(default_factory=dict)  # of a catalogue entry
    training: Ref | None = None  # for a further test set: the problems to keep out of it
    labelled_steps: bool = False  # solutions to judge, in place of problems to solve
    qa: bool = False  # answers are plain text
    code: bool = False  # tests take their place
    reading: bool = False  # each question has a passage, and splits are by article
    verbatim: bool = False  # a user's task knows what they mean
    unlabelled: bool = False  # no arm needs the source's answers, so it may lack them
    parts: dict[str, Ref] = Field(default_factory=dict)  # prepared sets to merge, by name
    environment: EnvironmentSpec | None = None  # whose variations are the problems

    @property
    def revision(self) -> int:
        """2 stands for today's readers, splits and graders. All later jobs' keys hold this one."""
        return 1 if self.environment or self.settings.source in GENERATED else 2


class PretrainSpec(Spec):
    rule = "pretrain"

    data: Ref
    task: TaskSpec
    settings: LabModel
    dialogue: DialogueSpec | None = None
    prompts: dict[str, Prompt] = Field(default_factory=dict)  # of that dialogue
    experience: Ref | None = None


class CritiquesSpec(Spec):
    rule = "write_critiques"
    unkeyed: ClassVar = {"settings": {"teacher": {"api_key_env", "concurrency", "attempts"}}}
    clash = "two teachers at one url differ only in how they connect; give them the same settings"

    data: Ref
    task: TaskSpec
    settings: Critiques
    solver: WeightsRef
    generator: Role
    teacher: WeightsRef | None  # a local one
    stepwise: bool = False
    seed: int

    def uses_chat_template(self) -> bool:
        local = self.settings.teacher if self.teacher else None
        return self.generator.prompt.chat or bool(local and local.chat)

    def check_ready(self) -> None:
        if teacher := self.settings.teacher:
            read_key(teacher.api_key_env, "teacher.api_key_env")


class SftSpec(Spec):
    rule = "train_sft"

    data: Ref
    task: TaskSpec
    settings: Sft
    start: WeightsRef
    prompts: dict[str, Prompt]  # by role, or with `experience` by level
    critiques: Ref | None
    seed: int
    dialogue: DialogueSpec | None = None
    experience: Ref | None = None

    @property
    def revision(self) -> int:
        """2 demonstrates dialogues until the usable ones fill all steps."""
        return 2 if self.dialogue and self.settings.steps else 1


class PolicySpec(Section):
    start: WeightsRef
    frozen: bool = False
    lora: Lora | None = None
    optimizer: Optimizer = Optimizer()
    reference: str = "start"


class RoundSpec(Spec):
    rule = "train_round"
    unkeyed: ClassVar = _UNSAFE

    data: Ref
    task: TaskSpec
    method: str | UserCode
    options: dict[str, Any]
    roles: dict[str, Role]
    policies: dict[str, PolicySpec]
    train: Train
    seed: int
    round: int
    previous: Ref | None
    rewards: dict[str, UserCode] = Field(default_factory=dict)  # by role
    toolbox: Toolbox | None = None
    experience: Ref | None = None
    offline: Ref | None = None  # the last earlier round that sampled nothing, where KL starts

    @property
    def revision(self) -> int:
        """2 keeps the attributes of a user's method, and notes the files that user code reads."""
        return 2 if any(find(UserCode, self)) or any(find(UserTool, self)) else 1

    def build(self) -> RoundMethod:
        kind = method_class(self.method)
        assert issubclass(kind, RoundMethod)
        return kind.of(self.task.build(), self.train, kind.Options(**self.options))

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.train, list(self.roles), self.seed)

    @property
    def steps(self) -> range:
        return self.schedule.round(self.round)

    def continues(self) -> str | None:
        return self.previous.name if self.previous else None

    def check_inputs(self, locate: Callable[[Ref], Path]) -> None:
        counts, method = locate(self.data / "counts.json"), self.build()
        if not (counts.exists() and method.generates()):
            return
        method.check_data(read_json(counts))
        if (size := read_json(counts)["train"]) < self.train.problems_per_step:
            raise UserError(f"train.problems_per_step: there are only {size} training problems")

    def has_objective(self, name: str) -> bool:
        """Whether this policy plays a role that has a loss of its own."""
        return any(self.roles[role].policy == name for role in self.build().objectives)

    def anchor(self, name: str) -> str:
        """What this policy's reference is: "start", "previous" or "none"."""
        method, policy = self.build(), self.policies[name]
        own = {self.roles[role].policy: anchor for role, anchor in method.objectives.items()}
        has_kl = method.generates() and self.train.loss.kl and not policy.frozen
        return own.get(name, policy.reference if has_kl else "none")

    def weights_after(self, name: str, trained: Ref | None) -> WeightsRef:
        """Where a policy is once the round `trained` is over."""
        policy = self.policies[name]
        if trained is None or policy.frozen:
            return policy.start
        return tuned(policy.start, policy.lora, trained / "policies" / name)


class GenerateSpec(Spec):
    rule = "generate_turns"
    unkeyed: ClassVar = {"dialogue": _UNSAFE}

    problems: Ref
    task: TaskSpec
    limit: int | None
    roles: dict[str, Role]  # each bound to a policy of its own name
    weights: dict[str, WeightsRef]
    samples: int
    judged_samples: int
    probe_problems: int
    temperature: float
    seed: int
    dialogue: DialogueSpec | None = None
    agent: AgentSpec | None = None

    @property
    def revision(self) -> int:
        """2 holds no episode that a crashed environment cut short."""
        return 2 if self.agent else 1

    def check_ready(self) -> None:
        """Every study has such a job, so this speaks for its rounds too."""
        self.task.check_ready()
        if self.dialogue:
            self.dialogue.toolbox.check_ready()


class Sitting(Section):
    evaluator: WeightsRef
    responses: Ref


class JudgeSpec(Spec):
    rule = "judge_turns"

    problems: Ref
    task: TaskSpec
    limit: int | None
    role: Role
    samples: int
    sittings: list[Sitting]

    def file(self, sitting: Sitting) -> str:
        return f"critiques-{self.sittings.index(sitting)}.parquet"


class ScoreSpec(Spec):
    rule = "score_turns"
    revision: ClassVar = 2

    problems: Ref
    task: TaskSpec
    generations: Ref


class Place(Section):
    arm: str
    seed: int
    round: int
    dataset: str
    split: str


class Measurement(Place):
    generations: Ref
    scores: Ref
    training: Ref | None


class Meeting(Place):
    """This round's evaluator on another round's responses."""

    generator_round: int
    scores: Ref  # of those responses
    critiques: Ref | None  # unless they came with the responses


class StepAudit(Place):
    labels: Ref
    critiques: Ref
    stepwise: bool


class TablesSpec(Spec):
    rule = "collect_tables"
    revision: ClassVar = 2

    measurements: list[Measurement]
    meetings: list[Meeting]
    crossplay_problems: int
    audits: list[StepAudit]
    sweeps: list[tuple[str, str, str, str]]  # an arm, the one it came from, an axis and its level
    preparation: list[tuple[str, Ref]]  # the jobs before round 1, whose counts are reported


class ReportSpec(Spec):
    rule = "render_report"

    study: str
    tables: Ref
    notebooks: list[tuple[str, Ref]]


SPECS: dict[str, type[Spec]] = {spec.rule: spec for spec in Spec.__subclasses__()}


def tuned(start: WeightsRef, lora: Lora | None, saved: Ref) -> WeightsRef:
    if lora is None:
        return WeightsRef(base=saved)
    return WeightsRef(base=start.base, revision=start.revision, adapter=saved)
