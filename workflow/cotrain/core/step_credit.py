"""Pure functions from rewards on single tokens to advantages."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

from cotrain.core.credit import (
    Advantages,
    Estimator,
    Key,
    group_by,
    leave_one_out,
    standardise,
    whiten,
)
from cotrain.core.turns import Turn

RLOO_STEP_SCALE = 10  # RLOO does not divide by the deviation, and a step's reward is only 1/K


def step_rewards(
    turn: Turn, ends: Sequence[int], verdicts: Sequence[bool]
) -> list[tuple[int, float]]:
    """Put ±1/K on the last token of each of K steps, if each step has one verdict.

    `ends` has the character of the turn's text before which each step ends.
    """
    if len(verdicts) != len(ends):
        return []
    return [
        (turn.completion.token_at(end - 1), (1 if right else -1) / len(ends))
        for end, right in zip(ends, verdicts, strict=True)
    ]


def step_advantages(
    turns: Iterable[Turn], key: Key, estimator: Estimator, epsilon: float
) -> Advantages:
    """Compare each token's sum of the step rewards from it onwards with all of its group's."""
    if estimator == "reinforce++":
        return whiten({turn: _to_go(turn, [r for _, r in turn.step_rewards]) for turn in turns})
    advantages: Advantages = {}
    for group in group_by(turns, key):
        pooled = [reward for turn in group for _, reward in turn.step_rewards]
        if estimator == "rloo":
            scores = [RLOO_STEP_SCALE * score for score in leave_one_out(pooled)]
        elif len(pooled) > 1:
            scores = standardise(pooled, epsilon)
        else:  # taken to have mean 0 and deviation 1
            scores = [reward / (1 + epsilon) for reward in pooled]
        remaining = iter(scores)
        advantages |= {t: _to_go(t, [next(remaining) for _ in t.step_rewards]) for t in group}
    return advantages


def blend(outcomes: Advantages, steps: Advantages, alpha: float) -> Advantages:
    return {
        turn: [(1 - alpha) * a + alpha * b for a, b in zip(values, steps[turn], strict=True)]
        for turn, values in outcomes.items()
    }


def _to_go(turn: Turn, scores: Sequence[float]) -> list[float]:
    placed = [0.0] * len(turn.completion.token_ids)
    for (token, _), score in zip(turn.step_rewards, scores, strict=True):
        placed[token] += score
    return list(accumulate(reversed(placed)))[::-1]
