"""The control without RL."""

from cotrain.methods.base import Method
from cotrain.tasks.formats import EVALUATOR, GENERATOR


class Sft(Method):
    """No RL: evaluates the starting weights, after SFT if the policy has any."""

    roles = (GENERATOR, EVALUATOR)
    optional_roles = (EVALUATOR,)
