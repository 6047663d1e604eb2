"""What each rule asks the scheduler for."""

from typing import get_args

from cotrain.config.study import Rule, Study
from cotrain.config.training import Request

MODEL_RULES = ("pretrain", "write_critiques", "train_sft", "train_round", "generate_turns")
MODEL_DEFAULT = Request(threads=4, gpu=1, mem_mb=64_000, runtime=240)
OTHER_DEFAULT = Request(threads=1, gpu=0, mem_mb=4_000, runtime=60)


def resolve_resources(study: Study) -> dict[str, Request]:
    resolved = {}
    for rule in get_args(Rule):
        layers = (
            [MODEL_DEFAULT, study.resources.get("models")]
            if rule in MODEL_RULES
            else [OTHER_DEFAULT]
        )
        settings: dict[str, int] = {}
        for layer in filter(None, [*layers, study.resources.get(rule)]):
            settings |= layer.model_dump(exclude_none=True)
        resolved[rule] = Request(**settings)
    return resolved
