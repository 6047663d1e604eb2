"""The rewards that an arm adds to its method's."""

from typing import Self

from pydantic import Field, JsonValue, model_validator

from cotrain.config.base import Name, Section


class Reward(Section):
    function: str | None = None
    """`FILE.py:NAME` or `MODULE:NAME`, with TRL's, verl's or cotrain's signature."""
    model: str | None = None
    """In place of a function, a sequence-classification model's folder or hub name."""
    weight: float = 1
    """Its factor in the sum."""
    name: Name | None = None
    """For logs and tables. The default is the function's or the model's."""
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    """Further keyword arguments for the function, such as verl's `reward_kwargs`."""
    conversational: bool | None = None
    """Whether it reads messages instead of text. The default follows the data's prompts."""
    revision: str | None = None
    """A hub model's commit or tag."""
    label: str | None = None
    """For a model with several labels, the one whose probability is the reward."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.function is None) == (self.model is None):
            raise ValueError("needs either a function or a model")
        for setting in ["revision", "label"] if self.function else ["arguments"]:
            if getattr(self, setting):
                raise ValueError(f"a {'function' if self.function else 'model'} has no {setting}")
        return self
