"""Rows for supervised tuning."""

from collections.abc import Sequence
from dataclasses import dataclass

from cotrain.core.roles import Prompt
from cotrain.core.turns import Completion
from cotrain.engines.models import LoadedPolicy
from cotrain.errors import UserError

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
    end = policy.tokenizer.eos_token_id
    if end is None:
        raise UserError(f"the tokenizer of {policy.tokenizer.name_or_path} has no end token")
    ids = policy.codec.encode_more(target.removeprefix(prompt.opening))
    return Example.of([Completion(target, "stop", policy.codec.encode(prompt), [*ids, end])])
