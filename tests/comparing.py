"""Comparisons of made-up scores, in which a round is one step."""

from cotrain.evaluation.tables import compare, comparison_table


def comparisons(scores, tokens, unseeded=(), **more):
    steps = {arm: range(len(spent)) for arm, spent in tokens.items()}
    return comparison_table(compare(scores, {"steps": steps, "tokens": tokens, **more}, unseeded))
