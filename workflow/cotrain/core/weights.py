"""Where a policy's weights are."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cotrain.config.policy import Endpoint
from cotrain.errors import UserError

NO_TOKENS = "an endpoint only writes text, and this needs a model's tokens or probabilities"


@dataclass(frozen=True)
class Remote:
    endpoint: Endpoint
    replies: Path  # the folder that keeps them
    setting: str  # where the study file names it, for messages


@dataclass(frozen=True)
class Weights:
    base: str  # a folder or a hub name
    adapter: str | None = None
    revision: str | None = None
    trust_remote_code: bool = False
    remote: Remote | None = field(default=None, hash=False)  # the server that knows `base`


def adapter_settings(folder: Path) -> dict[str, Any] | None:
    """Return what peft recorded about the adapter in `folder`, if it holds one."""
    file = folder / "adapter_config.json"
    if not file.exists():
        return None
    try:
        settings = json.loads(file.read_text(encoding="utf-8"))
    except ValueError as error:
        raise UserError(f"{file} is not JSON: {error}") from None
    if not settings.get("base_model_name_or_path"):
        raise UserError(f"{file} does not name its base model")
    base = _locate_base(settings["base_model_name_or_path"], folder)
    return settings | {"base_model_name_or_path": base}


def _locate_base(name: str, adapter: Path) -> str:
    """Find a relative path from the working directory, as peft does, or else from the adapter.

    peft records the path as it was typed, usually in a folder above the one that it saves to.
    """
    adapter = adapter.resolve()
    if (Path(name) / "config.json").exists():
        return name
    nearby = (folder / name for folder in (adapter, *adapter.parents))
    return next((str(base.resolve()) for base in nearby if (base / "config.json").exists()), name)
