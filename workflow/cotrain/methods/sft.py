"""The control without RL."""

from cotrain.config.base import Section
from cotrain.core.roles import Voice
from cotrain.core.tags import EVALUATOR
from cotrain.methods.base import Method, changed
from cotrain.tasks.base import TaskProtocol


class Sft(Method):
    """No RL: evaluates the starting weights, after SFT if the policy has any."""

    def __init__(self, task: TaskProtocol, samples: int, options: Section) -> None:
        super().__init__(task, samples, options)
        self.roles = task.usual_roles

    def voices(self) -> dict[str, Voice]:
        return changed(super().voices(), EVALUATOR, optional=True)
