"""Arguments that transformers has renamed. vLLM holds it back, so both names are in use."""

from dataclasses import fields


def current_name(owner: type, new: str, old: str) -> str:
    return new if any(field.name == new for field in fields(owner)) else old
