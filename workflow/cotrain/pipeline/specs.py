"""The specs of the rules that lead from problems to the report."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, get_args

from pydantic import Field

from cotrain import sandbox
from cotrain.config.base import Section
from cotrain.config.claims import Claim
from cotrain.config.credentials import read_key
from cotrain.config.data import GENERATED, Data
from cotrain.config.policy import Critiques, LabModel, Lora, Optimizer, Sft
from cotrain.config.sandbox import Sandbox
from cotrain.config.training import Train
from cotrain.core.roles import Prompt, Reference, Role, Voice
from cotrain.core.schedule import Schedule
from cotrain.core.segments import Level
from cotrain.core.tags import GENERATOR
from cotrain.core.user_code import UserCode
from cotrain.errors import UserError
from cotrain.methods import method_class
from cotrain.methods.base import Method
from cotrain.pipeline.crossplay import CrossPlay, JudgeJob
from cotrain.pipeline.data_needs import DataNeeds
from cotrain.pipeline.environment_specs import EnvironmentSpec
from cotrain.pipeline.keys import Ref, Spec, WeightsRef, find
from cotrain.pipeline.retrieval_specs import SearchSpec
from cotrain.pipeline.reward_specs import Rewards
from cotrain.store.atomic import read_json
from cotrain.tasks import TaskSpec
from cotrain.tasks.base import FileLayout, TaskProtocol
from cotrain.tasks.text_task import TEAM

_UNSAFE = {"toolbox": {"sandbox": {"unsafe"}}}  # it permits a job, and changes no result


class UserTool(Section):
    file: Ref
    function: str


class Toolbox(Section):
    search: SearchSpec | None  # without one, a method that needs a corpus finds nothing
    user_tools: dict[str, UserTool] = Field(default_factory=dict)
    environment: EnvironmentSpec | None = None
    sandbox: Sandbox | None = None  # for the built-in tool that runs Python

    def check_ready(self) -> None:
        if self.sandbox:
            sandbox.check(self.sandbox)


class ResponderSpec(Section):
    """A method that responds, judges or demonstrates in its own way. Specs call it `dialogue`."""

    method: str | UserCode
    rules: dict[str, Any]  # its options, without those that only rounds read
    toolbox: Toolbox
    train: Train = Train()  # what a user's method can read of it

    def build(self, task: TaskProtocol) -> Method:
        return method_class(self.method).of(task, self.train, self.rules)

    def without_search(self) -> "ResponderSpec":
        return self._with(self.toolbox.model_copy(update={"search": None}))

    def as_demonstrated(self) -> "ResponderSpec":
        """Drop the tools that no built-in demonstration calls, so that they repeat no SFT."""
        is_built_in = isinstance(self.method, str)
        return self._with(Toolbox(search=self.toolbox.search)) if is_built_in else self

    def _with(self, toolbox: Toolbox) -> "ResponderSpec":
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
    open: bool = False  # there are none
    debate: bool = False  # each question has a hidden text, and splits are by text
    task: TaskSpec | None = None  # for theorems: the Lean that has to accept their statements
    judged: bool = False  # only a judge reads them, and as chats if it was trained on chats
    unlabelled: bool = False  # no arm needs the source's answers, so it may lack them
    parts: dict[str, Ref] = Field(default_factory=dict)  # prepared sets to merge, by name
    environment: EnvironmentSpec | None = None  # whose variations are the problems

    @property
    def layout(self) -> FileLayout:
        if self.task:
            return "proofs"
        flagged = (name for name in get_args(FileLayout) if getattr(self, name, False))
        return next(flagged, "problems")

    def check_ready(self) -> None:
        if self.task:
            self.task.build().check_ready()

    @property
    def revision(self) -> int:
        """Return 3 for today's readers, splits and graders, and 4 for a further set to answer."""
        if self.environment or self.settings.source in GENERATED:
            return 1
        return 4 if self.training and not self.judged else 3


class PretrainSpec(Spec):
    rule = "pretrain"

    data: Ref
    task: TaskSpec
    settings: LabModel
    dialogue: ResponderSpec | None = None
    prompts: dict[str, Prompt] = Field(default_factory=dict)  # of that dialogue
    experience: Ref | None = None
    world: int = 0  # which draws its faults and its first weights

    @property
    def revision(self) -> int:
        return 2 if self.settings.scorer else 1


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

    @property
    def revision(self) -> int:
        """Return 2 where rules write a verdict on each step of a real solution."""
        return 2 if self.stepwise else 1

    def uses_chat_template(self) -> bool:
        local = self.settings.teacher if self.teacher else None
        return self.generator.prompt.chat or bool(local and local.chat)

    def check_ready(self) -> None:
        if teacher := self.settings.teacher:
            read_key(teacher.api_key_env, "teacher.api_key_env")


class DatasetSpec(Spec):
    """One of the data sets that a method declares."""

    rule = "generate_dataset"
    unkeyed: ClassVar = _UNSAFE

    data: Ref
    task: TaskSpec
    method: str | UserCode
    options: dict[str, Any]
    train: Train
    stage: str
    roles: dict[str, Role]
    weights: dict[str, WeightsRef]  # by policy
    reads: dict[str, Ref]
    toolbox: Toolbox
    seed: int

    def build(self) -> Method:
        return method_class(self.method).of(self.task.build(), self.train, self.options)

    def check_ready(self) -> None:
        self.toolbox.check_ready()

    def data_needs(self) -> tuple[Ref, DataNeeds]:
        return self.data / "train.parquet", _needs_of(self.build(), self.roles)


class SftSpec(Spec):
    rule = "train_sft"

    data: Ref
    task: TaskSpec
    settings: Sft
    start: WeightsRef
    prompts: dict[str, Prompt]  # by role, or with `experience` by level
    critiques: Ref | None
    seed: int
    dialogue: ResponderSpec | None = None
    experience: Ref | None = None
    datasets: list[Ref] = Field(default_factory=list)  # of a method's stages, in place of all else
    file: Ref | None = None  # of the user's prompts and completions, likewise

    @property
    def revision(self) -> int:
        """Return 2 where dialogues fill all steps, or a data set's turns may share a row."""
        return 2 if (self.dialogue and self.settings.steps) or self.datasets else 1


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
    rewards: Rewards = Field(default_factory=dict)
    toolbox: Toolbox | None = None
    experience: Ref | None = None
    offline: Ref | None = None  # the last earlier round that sampled nothing, where KL starts
    stage: str | None = None  # its name, if a method has declared it as a stage before round 1

    @property
    def revision(self) -> int:
        """Return the method's, and 1 more for user code, whose attributes and reads are kept."""
        is_users = any(find(UserCode, self)) or any(find(UserTool, self))
        return is_users + self.build().credit_version

    def build(self) -> Method:
        return method_class(self.method).of(self.task.build(), self.train, self.options)

    @property
    def split(self) -> str:
        return "train" if self.train.questions == "train" else "test"

    @property
    def problems(self) -> Ref:
        return self.data / f"{self.split}.parquet"

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.train, list(self.roles), self.seed)

    @property
    def steps(self) -> range:
        return self.schedule.round(self.round)

    def continues(self) -> str | None:
        return self.previous.name if self.previous else None

    def data_needs(self) -> tuple[Ref, DataNeeds]:
        method = self.build()
        needs = DataNeeds() if method.trains_on else _needs_of(method, self.roles)
        return self.problems, replace(needs, roles=self.roles, rewards=self.rewards)

    def check_inputs(self, locate: Callable[[Ref], Path]) -> None:
        file, method = locate(self.data / "counts.json"), self.build()
        if not file.exists() or self.is_offline():
            return
        counts, has_gold = read_json(file), method.labels == "gold"
        if has_gold and (lacking := counts.get("train_without_gold")):
            raise UserError(
                f"train.labels: {lacking} training problems have no answer; use vote or judge"
            )
        unworked = counts.get("without_solution") == sum(
            counts.get(split, 0) for split in ("train", "validation", "test")
        )
        if has_gold and unworked and "worked solutions" in method.needs:
            raise UserError(
                f"{self.method} needs worked solutions; name them in data.columns.solution"
            )
        if (size := counts[self.split]) < self.train.problems_per_step:
            raise UserError(f"train.problems_per_step: there are only {size} problems to train on")

    def voices(self) -> dict[str, Voice]:
        """Return the voices of its roles, and of their copies from the previous round."""
        return {r: v for r, v in self.build().voices().items() if r in self.roles or v.previous}

    def generates(self) -> bool:
        """Return whether it samples at all, or only reads stored turns."""
        return any(voice.samples for voice in self.voices().values())

    def is_offline(self) -> bool:
        """Return whether it learns from stored trajectories alone, and so takes no problems."""
        return self.experience is not None and not self.generates()

    def own_reference(self, name: str) -> Reference | None:
        """Return the reference of this policy's role, if that has a loss of its own."""
        voices = self.voices()
        own = (voices[r].reference for r, role in self.roles.items() if role.policy == name)
        return next(filter(None, own), None)

    def reference(self, name: str) -> str:
        """Return which reference this policy needs: "start", "previous" or "none"."""
        policy = self.policies[name]
        has_kl = self.generates() and self.train.loss.kl and not policy.frozen
        return self.own_reference(name) or (policy.reference if has_kl else "none")

    def weights_after(self, name: str, trained: Ref | None) -> WeightsRef:
        """Return where a policy is once the round `trained` is over."""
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
    part_limits: tuple[tuple[str, int], ...] = ()  # which apply first, and in this order
    roles: dict[str, Role]  # each bound to a policy of its own name
    weights: dict[str, WeightsRef]
    samples: int
    judged_samples: int
    probe_problems: int
    temperature: float
    seed: int
    dialogue: ResponderSpec | None = None
    agent: AgentSpec | None = None
    responds: bool = True
    compares: bool = False  # whether its judge is shown each problem's pair, in both orders

    def data_needs(self) -> tuple[Ref, DataNeeds]:
        return self.problems, DataNeeds(self.roles, pairs=not self.responds)

    @property
    def revision(self) -> int:
        """Return 2 for episodes, which no crash cuts short, and for a team's joined code."""
        is_team = TEAM[1] in self.roles and "sandbox" in self.task.build().needs
        return 2 if self.agent or is_team else 1

    @property
    def toolbox(self) -> Toolbox:
        own = self.dialogue or self.agent
        return own.toolbox if own else Toolbox(search=None)

    def build(self) -> Method:
        method = responder(self.dialogue, self.task.build())
        if self.agent:
            method.task.max_steps = self.agent.max_steps
        return method

    def check_ready(self) -> None:
        """Check the task and the tools. Every study has such a job, so this covers rounds too."""
        self.task.build().check_ready()
        self.toolbox.check_ready()


class JudgeSpec(Spec):
    rule = "judge_turns"
    unkeyed: ClassVar = {"meeting": True}

    problems: Ref
    task: TaskSpec
    limit: int | None
    role: Role
    samples: int
    sittings: list[JudgeJob]  # for cross-play only the first, since the plan's rounds give all
    dialogue: ResponderSpec | None = None
    meeting: tuple[int, int] | None = None  # which of the plan's cross-plays, and how many entrants


class ScoreSpec(Spec):
    rule = "score_turns"
    revision: ClassVar = 5

    problems: Ref
    task: TaskSpec
    generations: Ref
    rewards: Rewards = Field(default_factory=dict)
    steps: int = 0  # of training so far, for those rewards
    shown_columns: list[str] | None = None  # if the arm's problems come without their gold

    def data_needs(self) -> tuple[Ref, DataNeeds]:
        return self.problems, DataNeeds(rewards=self.rewards)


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


class StepAudit(Place):
    labels: Ref
    critiques: Ref
    stepwise: bool


class Hearing(Place):
    """An arm's evaluator on the responses of another arm, or of its own."""

    scores: Ref  # of those responses
    critiques: Ref


class TablesSpec(Spec):
    rule = "collect_tables"
    revision: ClassVar = 5

    measurements: list[Measurement]
    crossplay: list[CrossPlay]
    crossplay_problems: int
    audits: list[StepAudit]
    sweeps: list[tuple[str, str, str, str]]  # an arm, the one it came from, an axis and its level
    preparation: list[tuple[str, Ref]]  # the jobs before round 1, whose counts are reported
    hearings: list[Hearing] = Field(default_factory=list)
    claims: list[Claim] = Field(default_factory=list)  # each with its role and data set
    description: str | None = None


class ReportSpec(Spec):
    rule = "render_report"
    revision: ClassVar = 2

    study: str
    tables: Ref
    notebooks: list[tuple[str, Ref]]


SPECS: dict[str, type[Spec]] = {spec.rule: spec for spec in Spec.__subclasses__()}


def _needs_of(method: Method, roles: Mapping[str, Role]) -> DataNeeds:
    pairs = "preference pairs" in method.needs
    graded = pairs and GENERATOR in roles and "grades" in method.task.offers
    return DataNeeds(roles, pairs=pairs, graded=graded, columns=method.data_columns)


def responder(spec: ResponderSpec | None, task: TaskProtocol) -> Method:
    """Return the method that a spec names, or else one that leaves everything to the task."""
    return spec.build(task) if spec else Method(task, 1, None)


def tuned(start: WeightsRef, lora: Lora | None, saved: Ref) -> WeightsRef:
    if lora is None:
        return WeightsRef(base=saved)
    return WeightsRef(base=start.base, revision=start.revision, adapter=saved)
