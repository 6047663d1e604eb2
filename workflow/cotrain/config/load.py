"""Read study files and command-line overrides strictly.

Snakemake has read them too, but it accepts duplicate keys, and leaves every nested value of
`--config` a string, even `false`. So its result is not used.
"""

import logging
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

from cotrain.config.study import Study
from cotrain.config.validation import validate
from cotrain.config.yaml_text import parse_yaml
from cotrain.errors import UserError
from cotrain.text import limits
from cotrain.text.files import TextFile

logger = logging.getLogger(__name__)

Settings = dict[str, Any]


def load_study(files: Sequence[Path], overrides: Mapping[str, Any] | None = None) -> Study:
    """Later files refine earlier ones. So do overrides, except that `arms` replaces all arms."""
    settings: Settings = {}
    for file in files:
        settings = merge(settings, _read(file))
    overrides = dict(overrides or {})
    nested = [settings.pop("set", {}), overrides.pop("set", {})]
    if "arms" in overrides:
        settings.pop("arms", None)
    settings = merge(settings, overrides)
    for changes in nested:
        settings = apply_changes(settings, changes)
    if isinstance(settings.get("only_arms"), str | int | float):
        settings["only_arms"] = [name.strip() for name in str(settings["only_arms"]).split(",")]
    return validate(Study, settings)


def parse_overrides(pairs: Sequence[str]) -> Settings:
    """Read the `key=value` arguments of `--config`."""
    overrides: Settings = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise UserError(f"--config {pair}: write it as key=value")
        overrides = merge(overrides, {key: parse_yaml(value, f"--config {key}")})
    return overrides


def merge(defaults: Mapping[str, Any], changes: Mapping[str, Any]) -> Settings:
    """Merge sections key by key. Anything else, lists and `null` too, replaces."""
    merged = dict(defaults)
    for key, value in changes.items():
        both_sections = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both_sections else value
    return merged


def _read(file: Path) -> Settings:
    try:
        with file.open("rb") as stream:
            content = stream.read(limits.STUDY_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read the study file {file}: {error.strerror}") from None
    limits.check_size(len(content), limits.STUDY_BYTES, str(file))
    text = TextFile(BytesIO(content), str(file))
    if text.encoding != "utf-8":
        logger.warning("%s: save it as UTF-8, or `snakemake --configfile` will fail on it", file)
    settings = parse_yaml(text.read(), str(file))
    if not isinstance(settings, dict):
        raise UserError(f"{file}: a study file holds keys such as study, data and arms")
    return settings


def apply_changes(settings: Settings, changes: Any) -> Settings:
    """Apply changes that have dotted keys."""
    if not isinstance(changes, Mapping):
        raise UserError(f"set: write it as {{train.samples: 4, ...}} (got {changes!r})")
    for dotted, value in changes.items():
        for key in reversed(str(dotted).split(".")):
            value = {key: value}
        settings = merge(settings, value)
    return settings
