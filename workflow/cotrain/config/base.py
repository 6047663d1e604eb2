"""What every section of a study file has in common."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, StringConstraints, field_validator

# Names become folder names.
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.+-]*$", max_length=80)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,  # since most processes use only a few sections
        validate_default=True,  # so that a default of 1 and a typed 1.0 hash alike
    )

    @field_validator("*", mode="wrap")
    @classmethod
    def _true_is_not_one(cls, given: Any, parse: Callable[[Any], Any]) -> Any:
        parsed = parse(given)
        if isinstance(given, bool) and not isinstance(parsed, bool):
            raise ValueError("should be a number")
        return parsed
