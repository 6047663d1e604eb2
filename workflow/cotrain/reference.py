"""The study file's JSON Schema and reference page, generated from the config classes."""

import ast
import inspect
import json
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Any

from pydantic import BaseModel, TypeAdapter
from pydantic.fields import FieldInfo

from cotrain.config.base import Section
from cotrain.config.study import Study
from cotrain.config.validation import sections_in
from cotrain.installation import bundle
from cotrain.methods import METHODS

HEADER = """# Settings

Every key of a [study file](study-file.md), with its values and its default. `make reference`
generates this page from the config classes. `[text, …]` is a list, and `{name: text}` a mapping.
"""
HEADINGS = "| Key | Values | Default | Meaning |\n|---|---|---|---|\n"
KINDS = {
    "integer": "integer",
    "number": "number",
    "string": "text",
    "boolean": "`true`, `false`",
    "null": "`null`",
    "array": "list",
    "object": "section",
    None: "anything",
}
BOUNDS = {
    "minimum": "≥",
    "exclusiveMinimum": ">",
    "maximum": "≤",
    "exclusiveMaximum": "<",
    "multipleOf": "a multiple of",
}


def generated_files() -> dict[str, str]:
    for model in 2 * list(_described(Section)):  # twice, since a schema copies those of its parts
        model.model_rebuild(force=True)
    schema = Study.model_json_schema()
    schema["properties"]["set"] = {"type": "object", "description": "Overrides, by dotted key."}
    return {
        "workflow/schemas/study.schema.json": json.dumps(schema, indent=2) + "\n",
        "docs/settings.md": _page(),
    }


def _described(section: type[Section]) -> Iterator[type[Section]]:
    """Describe each setting by its docstring. Pydantic would do so at every start, and slowly."""
    for model in section.__subclasses__():
        if not model.__module__.startswith("cotrain."):
            continue
        texts = {name: field.description for name, field in section.model_fields.items()}
        (written,) = ast.parse(textwrap.dedent(inspect.getsource(model))).body
        assert isinstance(written, ast.ClassDef)
        for line, below in pairwise([*written.body, None]):
            if isinstance(line, ast.AnnAssign):
                text = ast.literal_eval(below.value) if isinstance(below, ast.Expr) else None
                texts[ast.unparse(line.target)] = text
        for name, field in model.model_fields.items():
            field.description = inspect.cleandoc(texts.get(name) or "") or None
        yield model
        yield from _described(model)


def _page() -> str:
    seen: dict[type[BaseModel], str] = {}
    tables = list(_tables(Study, "", seen))
    for name, method in METHODS.items():
        tables += _tables(method.Options, f"{name}: options", seen)
    return "\n".join([HEADER, *tables])


def _tables(model: type[BaseModel], at: str, seen: dict[type[BaseModel], str]) -> Iterator[str]:
    """Yield the section's table, and then one for each section in it that has had none."""
    rows, inner = [], []
    for name, field in model.model_fields.items():
        meaning = " ".join((field.description or "").split())
        if section := next(sections_in(field.annotation), None):
            path = f"{at}.{name}".lstrip(".") + ".NAME" * str(field.annotation).startswith("dict")
            if seen.setdefault(section, path) == path:
                inner.append((section, path))
            meaning += f" Keys: `{seen[section]}`."
        rows.append(f"| `{name}` | {_values(field)} | {_default(field)} | {meaning.strip()} |\n")
    if rows:
        title = f"`{at}`" if at else "Top level"
        yield f"## {title}\n\n{HEADINGS}{''.join(rows)}"
    for section, path in inner:
        yield from _tables(section, path, seen)


def _values(field: FieldInfo) -> str:
    annotation = Annotated[field.annotation, *field.metadata, None]  # type: ignore[name-defined]
    schema = TypeAdapter(annotation).json_schema()
    return _in_words(schema, schema.get("$defs", {}))


def _in_words(schema: dict[str, Any], definitions: dict[str, Any]) -> str:
    """Say which values a JSON Schema allows."""
    if reference := schema.get("$ref"):
        return _in_words(definitions[reference.rpartition("/")[2]], definitions)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(dict.fromkeys(_in_words(own, definitions) for own in options))
    if choices := [schema["const"]] if "const" in schema else schema.get("enum"):
        return ", ".join(map(_as_code, choices))
    kind = schema.get("type")
    if kind == "array" and "items" in schema:
        return f"[{_in_words(schema['items'], definitions)}, …]"
    if kind == "object" and "properties" not in schema:
        inner = [*schema.get("patternProperties", {}).values(), schema.get("additionalProperties")]
        each = _in_words(inner[0], definitions) if isinstance(inner[0], dict) else KINDS[None]
        return f"{{name: {each}}}"
    bounds = (f"{sign} {schema[name]:.10g}" for name, sign in BOUNDS.items() if name in schema)
    return f"{KINDS[kind]} {' and '.join(bounds)}".strip()


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default: Any = field.get_default(call_default_factory=True)
    if isinstance(default, BaseModel | dict):
        return ""
    return _as_code(default)


def _as_code(value: Any) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


if __name__ == "__main__":
    for name, text in generated_files().items():
        (bundle() / name).write_text(text, encoding="utf-8")
