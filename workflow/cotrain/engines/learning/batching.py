"""Micro-batches by token count."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from cotrain.core.turns import Completion
from cotrain.engines.packing import continues


def micro_batches(
    completions: Sequence[Completion], tokens: int, ranks: int, share_prompts: bool
) -> list[list[int]]:
    """Split indices into few and even batches, as many as `ranks` divides. Some may be empty.

    A batch computes at most `tokens` tokens, padding included, unless it is a single sequence.
    """
    prompts = [tuple(completion.prompt_ids) for completion in completions]
    # A completion's last token is predicted, and never read.
    wholes = [len(c.prompt_ids) + len(c.token_ids) - 1 for c in completions]
    order = sorted(range(len(wholes)), key=lambda i: prompts[i] if share_prompts else -wholes[i])
    saved = dict.fromkeys(order, 0)  # tokens that `Pack` takes from the sequence before
    extended = set()
    for before, index in pairwise(order):
        following = tuple(completions[before].token_ids[:-1])
        if following and continues(prompts[index], prompts[before] + following):
            saved[index] = wholes[before]
            extended.add(index)
        elif prompts[index] == prompts[before] and before not in extended:
            saved[index] = len(prompts[index])

    def fill(limit: int) -> list[list[int]]:
        batches: list[list[int]] = []
        used = 0
        for index in order:
            if share_prompts:
                cost = wholes[index] - saved[index]
            else:  # padded to the batch's first, which is its longest
                cost = wholes[batches[-1][0] if batches else index]
            if batches and used + cost <= limit:
                batches[-1].append(index)
                used += cost
            else:
                batches.append([index])
                used = wholes[index]
        return batches

    needed = len(fill(tokens))
    count = needed + -needed % ranks
    batches = fill(bisect_left(range(tokens), True, key=lambda limit: len(fill(limit)) <= count))
    return batches + [[] for _ in range(count - len(batches))]
