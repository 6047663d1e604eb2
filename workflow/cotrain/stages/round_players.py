"""The policies of a round, each loaded for the part that it plays."""

from dataclasses import replace

from cotrain.config.training import Loss
from cotrain.core.roles import Role
from cotrain.core.seeds import derive_seed
from cotrain.engines.learning.learner import Learner
from cotrain.engines.models import ModelLoader, load_codec
from cotrain.engines.sampling.hosts import Player
from cotrain.errors import UserError
from cotrain.methods.base import RoundMethod
from cotrain.pipeline.specs import RoundSpec
from cotrain.stages.context import Context

# With these, the learner follows a role's advantages as the plain gradient that they are.
PLAIN_GRADIENT = {"loss": Loss(kl=0, average="sum"), "temperature": 1, "updates_per_step": 1}


def load_players(
    spec: RoundSpec, method: RoundMethod, context: Context, loader: ModelLoader
) -> tuple[dict[str, Role], dict[str, Player]]:
    """The roles, and a player for each policy."""
    roles = dict(spec.roles)
    players = {name: _load(name, spec, context, loader) for name in spec.policies}
    for name, original in method.trailing.items():
        policy = roles[original].policy
        roles[name] = replace(roles[original], policy=f"{policy}.previous")
        players[roles[name].policy] = Player(players[policy].weights)
    if method.shares_tokens:
        first, *others = (players[roles[role].policy].weights for role in method.cast())
        if any(load_codec(other).vocabulary != load_codec(first).vocabulary for other in others):
            raise UserError(f"{spec.method}: {' and '.join(method.cast())} need the same tokenizer")
    return roles, players


def _load(name: str, spec: RoundSpec, context: Context, loader: ModelLoader) -> Player:
    settings, locate = spec.policies[name], context.plan.weights
    weights = locate(spec.weights_after(name, spec.previous))
    if settings.frozen:
        return Player(weights)
    train = spec.train.model_copy(update=PLAIN_GRADIENT if spec.has_objective(name) else {})
    start = locate(spec.weights_after(name, spec.offline))
    anchored = {"start": start, "previous": weights}.get(spec.anchor(name))
    reference = loader.reference(anchored, settings.lora) if anchored else None
    policy = loader.trainable(weights, settings.lora, derive_seed(spec.seed, "adapter", name))
    learner = Learner(policy, reference, settings.optimizer, train, context.compute, context.team)
    origin = None if settings.start.adapter else locate(settings.start)
    return Player(weights, settings.lora, learner, origin)
