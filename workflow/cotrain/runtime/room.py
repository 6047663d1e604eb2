"""Refuse roles whose prompts leave no room to respond, before any model is loaded."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from statistics import median_low

from cotrain.core.problem import Problem
from cotrain.core.roles import Role
from cotrain.engines.models import load_renderer
from cotrain.errors import UserError
from cotrain.pipeline.keys import Ref, WeightsRef
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.specs import RoundSpec, SftSpec
from cotrain.runtime.context import Context

CHECKED_PROBLEMS = 200
SHORTEST_RESPONSE = 8  # tokens, about as many as the tags around an answer or a verdict take


def check_room(
    plan: Plan,
    roles: Mapping[str, Role],
    weights: Mapping[str, WeightsRef],
    problems: Sequence[Problem],
) -> None:
    """Raise if most of a role's prompts are too long already with the question alone filled in.

    `weights` are by policy. The findings report any prompts that overflow all the same.
    """
    chosen = problems[:: math.ceil(len(problems) / CHECKED_PROBLEMS) or 1]
    # In an environment, a problem's question only names a variation.
    chosen = [Problem("", "")] if "environment" in plan.task.build().needs else chosen
    renderer_of = cache(lambda ref: load_renderer(plan.weights(_before_sft(plan, ref))))
    for name, role in roles.items() if chosen else ():
        if weights[role.policy].base.kind == "endpoint":
            continue
        renderer = renderer_of(weights[role.policy])
        blank = dict.fromkeys([*role.fields, *role.prompt.placeholders], "")
        prompts = (role.prompt_for(p, blank | {"question": p.question}) for p in chosen)
        length = median_low(len(renderer.encode(prompt)) for prompt in prompts)
        room = min(renderer.context_length, role.max_context or math.inf)
        if length + min(SHORTEST_RESPONSE, role.max_new_tokens) > room:
            remedy = "raise max_context_tokens" if room == role.max_context else "change the model"
            raise UserError(
                f"roles.{name}: most of its prompts take {length} tokens or more, which leaves no "
                f"room to respond in a context of {room}; shorten them, or {remedy}"
            )


def check_round(spec: RoundSpec, context: Context) -> None:
    """Check the roles of a run's first round. Later rounds have the same prompts."""
    if spec.previous is None:
        starts = {name: policy.start for name, policy in spec.policies.items()}
        check_room(context.plan, spec.roles, starts, context.problems(spec.problems))


def check_ahead(model: WeightsRef, data: Ref, context: Context) -> None:
    """Check the roles that will play with this model after SFT, so that a refusal costs no SFT."""
    plan, problems = context.plan, context.problems(data / "train.parquet")
    model = _before_sft(plan, model)
    starts = {snapshot.arm: snapshot for snapshot in plan.snapshots if snapshot.round == 0}
    for first in starts.values():
        own = {name for name, ref in first.policies.items() if _before_sft(plan, ref) == model}
        roles = {name: role for name, role in first.roles.items() if role.policy in own}
        check_room(plan, roles, first.policies, problems)


def _before_sft(plan: Plan, weights: WeightsRef) -> WeightsRef:
    """Return the weights before SFT, which changes neither the tokenizer nor the context."""
    source = weights.adapter or weights.base
    spec = plan.jobs[source.name].spec() if source.kind == "job" else None
    return _before_sft(plan, spec.start) if isinstance(spec, SftSpec) else weights
