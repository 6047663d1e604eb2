"""What happens in a round, and what it may cost."""

from typing import Annotated, Literal

from pydantic import (
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from cotrain.config.base import Section
from cotrain.config.environment import Workers

Labels = Literal["gold", "vote", "judge", "none"]
Steps = Annotated[int, Field(gt=0, le=100_000)]
MOST_SAMPLES = 4096  # of one problem


class Phase(Section):
    learn: list[str] = Field(min_length=1)
    """The roles whose turns are trained on."""
    steps: Steps = 1


class Loss(Section):
    kl: NonNegativeFloat = 0.01
    """The weight of the KL term. At 0 no reference is loaded, and no KL is logged."""
    kl_estimator: Literal["k3", "k2"] = "k3"
    """With d = log π_ref - log π, `k3` is exp(d) - d - 1, and `k2` is d²/2."""
    unbiased_kl: bool = True
    """Weigh `k3` by the importance ratio, which makes its gradient unbiased."""
    entropy: NonNegativeFloat = 0
    """The weight of an entropy bonus."""
    clip: float = Field(0.2, gt=0, lt=1)
    """How far the importance ratio may leave 1."""
    clip_high: PositiveFloat | None = None
    """How far it may rise above 1, if that differs from `clip`, as in DAPO."""
    objective: Literal["ppo", "gspo", "cispo"] = "ppo"
    """`ppo` clips each token's ratio, `gspo` each turn's, and `cispo` only caps a weight."""
    importance_cap: float | None = Field(2, ge=1)
    """The largest weight that corrects a token for the sampler's rounding; `null` corrects none."""
    average: Literal["sequence", "token", "sum", "constant"] = "sequence"
    """Divide a turn's sum by its length (`sequence`), the mean length (`token`), 1 (`sum`) or
    `max_new_tokens` (`constant`). The loss is the mean over turns."""
    mask_truncated: bool = False
    """Leave turns that ran out of tokens out of the loss."""


class Train(Section):
    steps_per_round: Steps = 50
    """Steps between two evaluations. A step samples one batch of problems, and learns from it."""
    problems_per_step: PositiveInt = 8
    """The prompts of one step, each of which gets `samples` solutions."""
    samples: int = Field(8, ge=2, le=MOST_SAMPLES)
    """Solutions of each problem: the group that advantages compare."""
    labels: Labels | None = None
    """What says that a solution is right: `gold`, `vote`, `judge`, or `none` if only your own
    rewards count. The method has a default."""
    questions: str = "train"
    """What to train on: `train`, or without their answers `test` or an extra test set."""
    votes: int | None = Field(None, gt=0, le=MOST_SAMPLES)
    """Solutions that take part in a vote, if more than `samples`. The further ones only vote."""
    temperature: PositiveFloat = 1
    """For all roles. Only those that do not learn may have a `top_p` or `top_k`."""
    minibatches: Steps = 1
    """Parts into which a step's turns are split, with an optimiser update for each."""
    updates_per_step: Steps = 1
    """Passes over a step's turns, each of which makes `minibatches` updates."""
    dynamic_sampling: bool = False
    """Replace each problem whose samples all earn the same reward, as in DAPO."""
    max_refills: int = Field(4, ge=0, le=100)
    """How often a step may draw replacements, of at most `problems_per_step` each time."""
    overlong_buffer: NonNegativeInt = 0
    """Over this many last tokens of `max_new_tokens`, a penalty grows from 0, as in DAPO."""
    overlong_penalty: PositiveFloat = 1
    """That penalty at `max_new_tokens`. Mind the scale of the other rewards."""
    loss: Loss = Loss()
    warmup: list[Phase] = Field(default_factory=list)
    """Phases that run once, first."""
    cycle: list[Phase] = Field(default_factory=list)
    """Phases that then repeat. By default all roles learn at every step."""
    count: str | None = None
    """Only steps in which this role learns count, in `steps_per_round` and in comparisons."""
    max_steps: PositiveInt = 50
    """Of an episode in an environment, for methods that have no such option of their own."""
    token_budget: PositiveInt | None = None
    """The arm takes no more steps once all its roles together have generated this many tokens."""
    compute_budget: PositiveFloat | None = None
    """The arm stops once its roles have spent this many FLOPs. `cotrain try` shows a step's."""


SAMPLING_SHARE = 0.85  # of each GPU, for vLLM in a job without a learner
LOGITS_PER_PASS = 1 << 29  # by default, where a pass holds them all: a gigabyte in bf16
# No cache key covers vLLM's options, so none may change the model that it samples from.
_FIXED_VLLM_OPTIONS = {
    "data_parallel_size", "dtype", "enable_lora", "enable_sleep_mode", "generation_config",
    "gpu_memory_utilization", "hf_config_path", "hf_overrides", "hf_token", "kv_cache_dtype",
    "load_format", "logits_processors", "logprobs_mode", "max_lora_rank", "max_loras",
    "lora_target_modules", "model", "model_weights", "override_generation_config",
    "pipeline_parallel_size", "quantization", "quantization_config", "revision",
    "skip_tokenizer_init", "tensor_parallel_size", "tokenizer", "tokenizer_revision",
    "trust_remote_code", "use_tqdm_on_load", "worker_extension_cls",
}  # fmt: skip


class Vllm(Section):
    tensor_parallel: PositiveInt = 1
    """GPUs that share one engine. A rule with fewer has them all share one."""
    memory_share: float = Field(0.4, gt=0, lt=1)
    """Of each GPU, while a round samples. Jobs that only sample take 0.85."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Further arguments of `vllm.LLM`, such as `enforce_eager` or `max_num_seqs`."""

    @field_validator("options")
    @classmethod
    def _check_options(cls, options: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if fixed := options.keys() & _FIXED_VLLM_OPTIONS:
            raise ValueError(f"cotrain sets {min(fixed)} itself, to sample as its learner computes")
        return options


class Compute(Section):
    """None of these is part of a cache key."""

    micro_batch_tokens: PositiveInt | None = None
    """Tokens in one backward pass of a round. The default is at most 8192, or 1536 on a CPU."""
    micro_batch: PositiveInt = 8
    """Sequences in one backward pass of SFT."""
    gradient_checkpointing: bool | None = None
    """Saves memory by recomputing activations. The default is on, from 10 million parameters."""
    cpu_bf16: bool = False
    """Without a GPU, compute in bf16 as one would. The processor must have instructions for it."""
    sharding: Literal["none", "zero2", "zero3"] = "none"
    """DeepSpeed's ZeRO stage, for SFT and rounds. With `none`, several GPUs use DDP."""
    offload: bool = False
    """Keep the optimiser, and under `zero3` the weights too, in the host's memory."""
    sampler: Literal["auto", "transformers", "vllm"] = "auto"
    """`auto` is vLLM in a job that has a GPU, and otherwise transformers."""
    sampling_batch: PositiveInt = 64
    """Sequences that transformers samples at once. vLLM forms its own batches."""
    evaluation_rounds: PositiveInt = 3
    """Rounds of a run that one job evaluates. With 1, results come sooner, from more jobs."""
    vllm: Vllm = Vllm()
    environments: Workers = Workers()
    checkpoint_seconds: NonNegativeFloat = 600
    """Time between checkpoints. It grows after a slow save, up to a quarter of the time limit."""
    keep_checkpoints: int = Field(2, ge=2)
    """How many of a run's latest checkpoints keep their optimiser state."""
    trust_remote_code: bool = False
    """Let a model that transformers has no code for run its own, with your permissions."""

    def tokens_per_pass(self, on_gpu: bool, logits_per_token: int = 0) -> int:
        """Return a micro-batch's size. `logits_per_token` is for a pass that holds all logits."""
        fitting = LOGITS_PER_PASS // max(1, logits_per_token)
        return self.micro_batch_tokens or min(8192 if on_gpu else 1536, fitting)

    def recomputes(self, parameters: int) -> bool:
        chosen = self.gradient_checkpointing
        return parameters >= 10**7 if chosen is None else chosen


class Request(Section):
    nodes: PositiveInt | None = None
    """More than one needs SLURM. The other requests are for each node."""
    gpu: NonNegativeInt | None = None
    """A job runs one process for each GPU."""
    threads: PositiveInt | None = None
    mem_mb: PositiveInt | None = None
    runtime: PositiveInt | None = None
    """The time limit, in minutes."""
