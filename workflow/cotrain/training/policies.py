"""The policies of a round, each loaded for the part that it plays."""

from dataclasses import replace

from cotrain.core.roles import Role
from cotrain.core.seeds import derive_seed
from cotrain.engines.learning.learner import Learner
from cotrain.engines.models import ModelLoader
from cotrain.engines.sampling.hosts import PolicyHandle
from cotrain.pipeline.specs import RoundSpec
from cotrain.runtime.context import Context


def load_policies(
    spec: RoundSpec, context: Context, loader: ModelLoader
) -> tuple[dict[str, Role], dict[str, PolicyHandle]]:
    """Return the roles, and a handle for each policy."""
    roles = dict(spec.roles)
    handles = {name: _load(name, spec, context, loader) for name in spec.policies}
    for name, voice in spec.voices().items():
        if voice.previous:
            original = roles[voice.previous]
            roles[name] = replace(original, policy=f"{original.policy}.previous")
            handles[roles[name].policy] = PolicyHandle(handles[original.policy].weights)
    return roles, handles


def _load(name: str, spec: RoundSpec, context: Context, loader: ModelLoader) -> PolicyHandle:
    settings, locate = spec.policies[name], context.plan.weights
    weights = locate(spec.weights_after(name, spec.previous))
    if settings.frozen:
        return PolicyHandle(weights)
    # A stated loss's gradient holds only at the weights that it was worked out for.
    train = spec.train.model_copy(
        update={"updates_per_step": 1} if spec.own_reference(name) else {}
    )
    start = locate(spec.weights_after(name, spec.offline))
    anchored = {"start": start, "previous": weights}.get(spec.reference(name))
    reference = loader.reference(anchored, settings.lora) if anchored else None
    policy = loader.trainable(weights, settings.lora, derive_seed(spec.seed, "adapter", name))
    learner = Learner(policy, reference, settings.optimizer, train, context.compute, context.world)
    origin = None if settings.start.adapter else locate(settings.start)
    return PolicyHandle(weights, settings.lora, learner, origin)
