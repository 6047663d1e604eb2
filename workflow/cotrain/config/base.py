"""What every section of a study file has in common."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints

# Names become folder names.
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.+-]*$", max_length=80)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        validate_default=True,  # so that a default of 1 and a typed 1.0 hash alike
    )
