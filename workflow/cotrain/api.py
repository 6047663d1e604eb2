"""All that your own code may import. docs/extending.md and docs/python.md describe it."""

from cotrain.core.batches import Label, Preference, Target
from cotrain.core.conversation import Conversation
from cotrain.core.credit import Advantages, by_problem, of_role, outcome_advantages
from cotrain.core.play import Episode
from cotrain.core.problem import Problem
from cotrain.core.roles import Voice
from cotrain.core.schedule import Step
from cotrain.core.tags import blocks, parse_verdict
from cotrain.core.turns import Turn
from cotrain.methods.solving import SolvingMethod
from cotrain.methods.stages import Dataset, Fit
from cotrain.python_entry import play_scripted, run_study
from cotrain.tasks.answers.short import Task

__all__ = [
    "Advantages",
    "Conversation",
    "Dataset",
    "Episode",
    "Fit",
    "Label",
    "Preference",
    "Problem",
    "SolvingMethod",
    "Step",
    "Target",
    "Task",
    "Turn",
    "Voice",
    "blocks",
    "by_problem",
    "of_role",
    "outcome_advantages",
    "parse_verdict",
    "play_scripted",
    "run_study",
]
