"""What our server and client agree on, beyond Search-R1's `POST /retrieve`."""

import os
import re

from cotrain.errors import UserError

PATH = "/retrieve"
DEFAULT_TOPK = 3

# Search-R1's trainer sends all searches of a step at once, which can be thousands.
MAX_QUERIES = 8192
MAX_TOPK = 1000
MAX_HITS = 100_000  # queries times topk
MAX_BODY_BYTES = 8 << 20


def read_token(variable: str | None, key: str) -> str | None:
    """`key` is the setting that names the variable."""
    if variable is None:
        return None
    # A message that repeated the name would show a token that was given here by mistake.
    token = os.environ.get(variable, "").strip()
    if not token:
        raise UserError(f"{key}: the environment variable that it names is not set, or is empty")
    if not re.fullmatch(r"[!-~]+", token):
        raise UserError(f"{key}: the token in {variable} must be ASCII, without spaces")
    return token
