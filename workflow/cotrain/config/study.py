"""The study file's top level."""

from collections import Counter
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
)

from cotrain.config.base import Name, Section
from cotrain.config.claims import Claim
from cotrain.config.data import Data, Encoding, Source
from cotrain.config.environment import Environment
from cotrain.config.lean import Lean
from cotrain.config.policy import Policy
from cotrain.config.retrieval import Retrieval
from cotrain.config.rewards import Reward
from cotrain.config.sandbox import Sandbox
from cotrain.config.tracking import Tracking
from cotrain.config.training import MOST_SAMPLES, Compute, Request, Train

SHARED_POLICY = "shared"
START = "start"  # what comparisons call an arm's own round 0
BUILT_IN_NOTEBOOKS = ("results", "curves", "evaluator", "sweeps", "transcripts", "details")

Rule = Literal[
    "prepare_data", "prepare_corpus", "embed_corpus", "build_index",
    "collect_trajectories", "pretrain", "write_critiques", "generate_dataset", "train_sft",
    "train_round", "generate_turns", "judge_turns", "score_turns", "collect_tables",
    "render_report",
]  # fmt: skip

TopP = Annotated[float, Field(gt=0, le=1)]
T = TypeVar("T")


def _distinct(values: list[T]) -> list[T]:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"{value!r} is listed twice")
    return values


Distinct = Annotated[list[T], AfterValidator(_distinct), Field(min_length=1)]


def _unreserved(name: str) -> str:
    if name in ("think", "search", "purpose", "answer", "information", "extract"):
        raise ValueError(f"<{name}> already has a meaning; choose another name")
    return name


ToolName = Annotated[str, StringConstraints(pattern=r"^[a-z_]+$"), AfterValidator(_unreserved)]


# Arguments of `apply_chat_template` that would change what it returns.
_NOT_TEMPLATE_OPTIONS = {
    "add_generation_prompt", "continue_final_message", "conversation", "messages", "tokenize",
    "chat_template", "return_assistant_tokens_mask",
}  # fmt: skip


def _options(options: dict[str, JsonValue] | None) -> dict[str, JsonValue] | None:
    """Turn `{}` into None, so that it clears the options that a role would inherit."""
    if taken := _NOT_TEMPLATE_OPTIONS.intersection(options or ()):
        raise ValueError(f"cotrain sets '{min(taken)}' itself")
    return options or None


class Role(Section):
    policy: Name = SHARED_POLICY
    """A name under `policies`. Where a method keeps roles apart, each has its own."""
    prompt: str | None = None
    """A template with the placeholders of the role's default one, such as `{question}`."""
    chat: bool | None = None
    """Send the prompt through the model's chat template. The default is only if it is a chat."""
    system: str | None = None
    """A system message. Without `chat`, it stands before the prompt."""
    opening: str | None = None
    """The start of each response, or `""` for none. The default is the role's first tag."""
    stop: str | list[str] | None = None
    """Text that ends a turn, several texts, or `""` for none. The default is its last tag."""
    template_options: Annotated[dict[str, JsonValue] | None, AfterValidator(_options)] = None
    """Variables for the chat template, such as `enable_thinking`."""
    max_new_tokens: PositiveInt = 512
    """A turn that reaches this before it has ended counts as truncated."""
    max_context_tokens: PositiveInt | None = None
    """Of a prompt or dialogue with its next turn. The default is the model's own limit."""
    top_p: TopP = 1
    """If it does not learn, it draws among the likeliest tokens that have this much mass."""
    top_k: NonNegativeInt = 0
    """Likewise among so many tokens. 0 allows all."""


class Arm(Section):
    method: str
    """One of `cotrain methods`, or your own as `FILE.py:CLASS`."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The method's own settings, such as its reward table."""
    rewards: dict[str, str | Annotated[list[Reward], Field(min_length=1)]] = Field(
        default_factory=dict
    )
    """By role, your own rewards to add to the method's: `FILE.py:FUNCTION`, or a list."""
    policy: Policy = Policy()
    """Overrides the study's `policy`."""
    policies: dict[Name, Policy] = Field(default_factory=dict)
    """Named policies for roles to bind to. Each overrides the arm's `policy`."""
    roles: dict[str, Role | None] = Field(default_factory=dict)
    """Overrides the study's `roles`. `null` leaves out a role that the method can do without."""
    train: Train = Train()
    """Overrides the study's `train`."""
    sweep: dict[str, list[Any] | dict[Name, dict[str, Any]]] = Field(default_factory=dict)
    """A grid of arms: dotted keys with their values, or names with levels that set several."""


class TestSet(Source):
    problems: PositiveInt | None = None
    """Evaluate on this many only."""
    rounds: Distinct[NonNegativeInt | Literal["last"]] | Literal["all"] = Field([0, "last"])
    """The rounds to evaluate: `all`, or a list of numbers and `last`."""
    samples: int | None = Field(None, gt=0, le=MOST_SAMPLES)
    """This and the following settings override those of `evaluation`, for this set alone."""
    temperature: PositiveFloat | None = None
    top_p: TopP | None = None
    top_k: NonNegativeInt | None = None
    max_new_tokens: PositiveInt | None = None


class LabelledSet(Section):
    source: str
    """A file in ProcessBench's layout, or a catalogue name such as `processbench-gsm8k`."""
    encoding: Encoding | None = None
    """The file's encoding, if it is not UTF-8 or UTF-16."""
    problems: PositiveInt | None = None
    """Judge this many of its solutions only."""


class PairSet(Source):
    problems: PositiveInt | None = None
    """Judge this many of its pairs only."""
    rounds: Distinct[NonNegativeInt | Literal["last"]] | Literal["all"] = Field([0, "last"])
    """The rounds to evaluate: `all`, or a list of numbers and `last`."""


class CrossPlay(Section):
    problems: NonNegativeInt = 64
    """Validation problems whose responses the other rounds' evaluators judge. 0 turns it off."""
    every: PositiveInt = 1
    """Take every nth round, and the last. The cost grows with the square of their number."""
    responses_of: Distinct[str] | None = None
    """Arms whose last test responses every arm's last evaluator judges too."""


class Evaluation(Section):
    samples: int = Field(4, ge=0, le=MOST_SAMPLES)
    """Sampled responses to each problem, besides the greedy one. Environments allow 0."""
    judged_samples: NonNegativeInt | None = None
    """How many of them the evaluator judges. The default is all."""
    temperature: PositiveFloat = 1
    """Of the sampled responses. The evaluator is always greedy."""
    top_p: TopP | None = None
    """Overrides every role's, for the sampled responses."""
    top_k: NonNegativeInt | None = None
    """The same for top-k."""
    max_new_tokens: PositiveInt | None = None
    """Overrides every role's limit."""
    probe_problems: NonNegativeInt = 16
    """Problems on which the evaluator is also shown empty responses and planted verdicts."""
    validation_problems: PositiveInt | None = None
    """Evaluate on this many only."""
    test_problems: PositiveInt | None = None
    """The same for the test split."""
    test_limits: dict[Annotated[str, Field(pattern=r"[^./]")], NonNegativeInt] = Field(
        default_factory=dict
    )
    """The most test problems of each part that a pattern names, such as `unseen` or `"*/*"`."""
    datasets: dict[Name, TestSet] = Field(default_factory=dict)
    """Further test sets, by name."""
    processbench: dict[Name, LabelledSet] = Field(default_factory=dict)
    """Solutions whose first wrong step is known, by name, to score evaluators on."""
    pairs: dict[Name, PairSet] = Field(default_factory=dict)
    """Preference pairs, by name, to score judges on. No role responds to their prompts."""
    crossplay: CrossPlay = CrossPlay()
    without_search: bool = False
    """Also answer the test problems while every search finds nothing."""
    max_steps: PositiveInt = 50
    """Of an episode in an environment."""

    def test_set(self, name: str) -> TestSet | PairSet | None:
        return self.datasets.get(name) or self.pairs.get(name)


class Report(Section):
    notebooks: Distinct[str] = Field(list(BUILT_IN_NOTEBOOKS))
    """Built-in notebooks by name and your own by path, in the report's order."""


class Study(Section):
    study: Name
    """Names the study's folder under `results_dir`."""
    description: str | None = None
    """A sentence that opens the report, and comes before the claims at the end of a run."""
    results_dir: str = Field("results", pattern=r"^[^{}]+$")
    """Studies with the same folder share their equal stages."""
    seeds: Distinct[Annotated[int, Field(ge=0, lt=2**32)]] = Field([0], max_length=100)
    """Each arm runs once for each seed."""
    rounds: int = Field(1, ge=0, le=1000)
    """Rounds of training. Each is one job, and is followed by a validation."""
    only_arms: Distinct[str] | None = None
    """Run and report these arms alone."""
    data: Data
    retrieval: Retrieval | None = None
    """A corpus to search. With it, the task is question answering."""
    environment: Environment | None = None
    """For `data.source`: `scienceworld`, `alfworld`, `house`, or your own as `FILE.py:CLASS`."""
    tools: dict[ToolName, str] = Field(default_factory=dict)
    """Your own tools, for `mars` or a method of yours, each as `FILE.py:FUNCTION`."""
    sandbox: Sandbox = Sandbox()
    """Limits on model-written code, for `data.task: code`, `mars` and `genprm`."""
    lean: Lean = Lean()
    """The checker, for `data.task: proofs`."""
    policy: Policy = Policy()
    """Defaults for every policy of every arm."""
    roles: dict[str, Role] = Field(default_factory=dict)
    """Defaults for each role, in the arms that have it."""
    train: Train = Train()
    """Defaults for every arm."""
    arms: dict[Name, Arm] = Field(min_length=1)
    """The methods to compare, by names of your choice."""
    claims: list[Claim] = Field(default_factory=list)
    """The comparisons that the study is to decide."""
    evaluation: Evaluation = Evaluation()
    report: Report = Report()
    tracking: Tracking = Tracking()
    """Live curves in TensorBoard, or in Weights & Biases."""
    compute: Compute = Compute()
    resources: dict[Rule | Literal["models"], Request] = Field(default_factory=dict)
    """What each rule asks for. `models` stands for all rules that load one."""
