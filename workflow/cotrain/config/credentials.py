"""Settings that lead to a server. They name its key and never hold it, since plans are stored."""

import os
import re
from typing import Annotated

from pydantic import AfterValidator, StringConstraints

from cotrain.errors import UserError

# Keys such as hf_... are valid names too, but have lower case or a long run of characters.
_USUAL_NAME = re.compile(r"(?!\d)[A-Z\d]{0,19}(_[A-Z\d]{0,19})*")
_NOT_A_NAME = "should be the name of an environment variable, such as MY_KEY, and not the key"


def _checked_name(variable: str) -> str:
    if not (variable in os.environ or _USUAL_NAME.fullmatch(variable)):
        raise ValueError(_NOT_A_NAME)
    return variable


KeyVariable = Annotated[str, AfterValidator(_checked_name)]
# It has no user, password or query, any of which could hold a key.
ServerUrl = Annotated[
    str, StringConstraints(pattern=r"^https?://([\w.-]+|\[[\da-f:]+\])(:\d+)?(/[^\s?#]*)?$")
]


def read_key(variable: str | None, setting: str) -> str | None:
    """Read a key from the environment variable that `setting` names."""
    if variable is None:
        return None
    try:
        key = os.environ.get(_checked_name(variable), "").strip()
    except ValueError as error:
        raise UserError(f"{setting}: {error}") from None
    if not key:
        raise UserError(f"{setting}: the environment variable {variable} is not set, or is empty")
    if not (key.isascii() and key.isprintable()):  # httpx would quote the header
        raise UserError(f"{setting}: the key in {variable} must be ASCII, on one line")
    return key


def bearer(key: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}
