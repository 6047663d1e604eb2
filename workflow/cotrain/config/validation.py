"""Pydantic's findings, as one message in the study file's own terms."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from cotrain.errors import UserError, suggest

Model = TypeVar("Model", bound=BaseModel)


def validate(model: type[Model], settings: Mapping[str, Any], at: str = "") -> Model:
    """Build `model`, or raise a message that names each bad key. `at` is the section's own key."""
    try:
        return model.model_validate(settings)
    except ValidationError as failure:
        found: dict[str, str] = {}
        for error in failure.errors():
            path = _written_path(error, settings)
            key = ".".join(filter(None, [at, *path]))
            found.setdefault(key, _describe(error, model, path))
        # A union fails once for each alternative; the deepest finding is the one that helps.
        lines = [
            f"{key}: {text}"
            for key, text in found.items()
            if not any(other.startswith(f"{key}.") for other in found)
        ]
        raise UserError("\n".join(lines)) from None


def _written_path(error: ErrorDetails, settings: Any) -> list[str]:
    """Return the error's location, without pydantic's names for a union's alternatives."""
    path = []
    for part in error["loc"]:
        in_mapping = isinstance(settings, Mapping) and part in settings
        if in_mapping or (isinstance(settings, list) and isinstance(part, int)):
            path.append(str(part))
            settings = settings[part]
    if error["type"] == "missing":
        path.append(str(error["loc"][-1]))
    return path


def _describe(error: ErrorDetails, model: type[BaseModel], path: Sequence[str]) -> str:
    if error["type"] == "extra_forbidden":
        known = _keys_under(model, path[:-1])
        return f"unknown key; {suggest(path[-1], known)}" if known else "unknown key"
    if error["type"] == "missing":
        return "this key is required"
    if error["type"] in ("model_type", "dict_type"):
        return f"should be a section of keys (got {error['input']!r})"
    if error["type"] == "string_type" and isinstance(error["input"], bool):
        return "should be text; put quotes around true or false"
    text = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if path and path[-1] == "url":  # its value may hold a key, so it is not shown
        return "should be like https://host:8000/path, without a user, password or query"
    got = "" if path and path[-1].endswith("_env") else f" (got {error['input']!r})"
    return f"{text[0].lower()}{text[1:]}{got}"


def _keys_under(model: type[BaseModel], path: Sequence[str]) -> list[str]:
    for part in path:
        if part in model.model_fields:  # otherwise an arm's name, or a list index
            model = next(sections_in(model.model_fields[part].annotation), model)
    return list(model.model_fields)


def sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from sections_in(argument)
