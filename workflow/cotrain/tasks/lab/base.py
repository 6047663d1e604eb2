"""What the lab's tasks share: a closed vocabulary, prompts without instructions, and lessons."""

from abc import abstractmethod
from collections.abc import Sequence

from cotrain.config.policy import LabModel
from cotrain.core.problem import Problem
from cotrain.core.roles import placeholders_alone
from cotrain.tasks.base import TaskProtocol
from cotrain.tasks.lessons import Examples, Lesson


class LabTask(TaskProtocol):
    """A generated task, on which the lab's tiny model is trained from scratch."""

    tags: tuple[str, ...]  # the names of those that its roles write or read

    def word(self, template: str) -> str:
        return placeholders_alone(template)

    def vocabulary(self, settings: LabModel) -> list[str]:
        """Return each token once, the tags first."""
        tags = (f"<{slash}{tag}>" for tag in self.tags for slash in ("", "/"))
        return list(dict.fromkeys([*tags, *self.words(settings)]))

    @abstractmethod
    def words(self, settings: LabModel) -> list[str]:
        """Return all other tokens of its problems and lessons."""

    @abstractmethod
    def pretraining(
        self, lesson: Lesson, validation: Sequence[Problem], settings: LabModel
    ) -> tuple[Examples, Examples]:
        """Return flawed examples to teach, and those that show when to stop."""
