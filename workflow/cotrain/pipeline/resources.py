"""What each rule asks the scheduler for."""

from importlib.util import find_spec
from typing import get_args

from cotrain.config.study import Rule, Study
from cotrain.config.training import Compute, Request
from cotrain.errors import UserError, missing_extra

TRAINING_RULES = ("train_sft", "train_round")
# The one rule `generate_dataset` runs these kinds of job. Each has its own requests and folder.
DATASET_JOBS = ("collect_trajectories", "write_critiques", "generate_dataset")
SAMPLING_RULES = (
    "write_critiques",
    "generate_dataset",
    "train_round",
    "generate_turns",
    "judge_turns",
)
PARALLEL_RULES = {*TRAINING_RULES, *SAMPLING_RULES}  # the others are always one process
MODEL_RULES = {"pretrain", "embed_corpus", *PARALLEL_RULES}
MODEL_DEFAULT = Request(nodes=1, threads=4, gpu=1, mem_mb=64_000, runtime=240)
OTHER_DEFAULT = Request(nodes=1, threads=1, gpu=0, mem_mb=4_000, runtime=60)


def rule_of(job: str) -> str:
    return "generate_dataset" if job in DATASET_JOBS else job


def resolve_resources(study: Study) -> dict[str, Request]:
    if study.compute.offload and study.compute.sharding == "none":
        raise UserError("compute.offload: needs compute.sharding to be zero2 or zero3")
    if study.compute.cpu_bf16 and study.compute.sharding != "none":
        raise UserError("compute.cpu_bf16: needs compute.sharding to be none")
    return {rule: _resolve(study, rule) for rule in get_args(Rule)}


def needs_ranks(rule: str, nodes: int, gpus: int, compute: Compute) -> bool:
    """Return whether a job needs a process group. DeepSpeed wants one, even of one rank."""
    sharded = rule in TRAINING_RULES and compute.sharding != "none"
    return rule in PARALLEL_RULES and (nodes > 1 or gpus > 1 or sharded)


def check_engines(rule: str, compute: Compute) -> None:
    """Raise if a rule's engines are not installed, before its job waits in a queue."""
    if rule in TRAINING_RULES and compute.sharding != "none" and not find_spec("deepspeed"):
        raise missing_extra("compute.sharding", "deepspeed")
    if rule in SAMPLING_RULES and compute.sampler == "vllm" and not find_spec("vllm"):
        raise missing_extra("compute.sampler", "gpu")


def _has_reward_models(study: Study) -> bool:
    lists = (own for arm in study.arms.values() for own in arm.rewards.values())
    return any(reward.model for own in lists if isinstance(own, list) for reward in own)


def _resolve(study: Study, rule: Rule) -> Request:
    models = [MODEL_DEFAULT, study.resources.get("models")]
    defaults = models if rule in MODEL_RULES else [OTHER_DEFAULT]
    if rule == "build_index":  # it needs a large node's memory and cores, but rarely its GPU
        defaults = [*models, Request(gpu=0)]
    if rule == "score_turns" and _has_reward_models(study):
        defaults = models
    settings: dict[str, int] = {}
    for layer in filter(None, [*defaults, study.resources.get(rule)]):
        settings |= layer.model_dump(exclude_none=True)
    if rule not in PARALLEL_RULES:
        own = study.resources.get(rule) or Request()
        if max(own.nodes or 0, own.gpu or 0) > 1:
            raise UserError(f"resources.{rule}: it is one process, with one GPU at most")
        settings |= {"nodes": 1, "gpu": min(settings["gpu"], 1)}
    ranks, span = max(settings["gpu"], 1), study.compute.vllm.tensor_parallel
    if rule in SAMPLING_RULES and ranks % min(span, ranks):
        raise UserError(
            f"compute.vllm.tensor_parallel: {span} must divide resources.{rule}.gpu, "
            f"which is {settings['gpu']}"
        )
    return Request(**settings | {"threads": max(settings["threads"], ranks)})
