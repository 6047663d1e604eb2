"""Keep keys out of messages. Servers repeat those that they refuse, and libraries quote URLs."""

import os
import re

HUB_VARIABLES = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")
SHORTEST_KEY = 8  # a shorter one is a placeholder such as EMPTY, and may be an ordinary word
_URL_CREDENTIALS = re.compile(r"(?<=://)[^\s/]+(?=@)")


def redact(text: str) -> str:
    """Remove the hub's token, and the user and password of any URL."""
    for variable in HUB_VARIABLES:
        text = without_key(text, os.environ.get(variable))
    return _URL_CREDENTIALS.sub("[hidden]", text)


def without_key(text: str, key: str | None, shortest: int = SHORTEST_KEY) -> str:
    """Remove a key, also where JSON, a URL or HTML has escaped its punctuation."""
    key = (key or "").strip()
    if len(key) < shortest:
        return text
    return re.sub("".join(map(_spellings, key)), "[hidden]", text)


def _spellings(character: str) -> str:
    if character.isalnum():
        return character
    code = f"{ord(character):02x}"
    return rf"(?:\\*{re.escape(character)}|(?i:(?:%|\\+u00){code})|\\+[nrt]|&#?\w+;)"
