"""Rows for supervised tuning."""

from collections.abc import Sequence
from dataclasses import dataclass

from cotrain.core.roles import Prompt
from cotrain.core.turns import Completion
from cotrain.engines.models import LoadedPolicy

NO_LOSS = -100


@dataclass(frozen=True)
class Example:
    ids: list[int]
    labels: list[int]  # the ids again, or NO_LOSS

    @classmethod
    def of(cls, turns: Sequence[Completion]) -> "Example":
        """From the turns of one context, with loss on what they wrote alone."""
        labels: list[int] = []
        for turn in turns:
            labels += [NO_LOSS] * (len(turn.prompt_ids) - len(labels)) + list(turn.token_ids)
        return cls([*turns[-1].prompt_ids, *turns[-1].token_ids], labels)


def encode_example(policy: LoadedPolicy, prompt: Prompt, target: str) -> Example:
    """The prompt is encoded alone, so that its tokens are the ones that sampling will see."""
    codec = policy.codec
    ids = [*codec.encode_target(prompt, target), *codec.end_of_turn(prompt)]
    return Example.of([Completion(target, "stop", codec.encode(prompt), ids)])
