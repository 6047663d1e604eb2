"""All that a method, task or reward of your own may import. docs/extending.md describes it."""

from cotrain.core.credit import Advantages, by_problem, of_role, outcome_advantages
from cotrain.core.play import Episode
from cotrain.core.problem import Problem
from cotrain.core.roles import Voice
from cotrain.core.schedule import Step
from cotrain.core.turns import Turn
from cotrain.methods.solving import SolvingMethod
from cotrain.tasks.formats import blocks, parse_verdict
from cotrain.tasks.own import Task

__all__ = [
    "Advantages",
    "Episode",
    "Problem",
    "SolvingMethod",
    "Step",
    "Task",
    "Turn",
    "Voice",
    "blocks",
    "by_problem",
    "of_role",
    "outcome_advantages",
    "parse_verdict",
]
