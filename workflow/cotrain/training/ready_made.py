"""SFT rows from a user's file of prompts and completions."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cotrain.core.examples import Example
from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt
from cotrain.core.turns import Completion
from cotrain.data.sft_files import Exchange, read_exchanges, without_held_out
from cotrain.engines.renderer import Renderer
from cotrain.errors import UserError

log = logging.getLogger(__name__)


def ready_made_examples(
    file: Path, encoding: str | None, form: Prompt, held_out: Sequence[Problem], renderer: Renderer
) -> tuple[list[Example], dict[str, int]]:
    """Encode the file's rows in a role's `form`, without those that hold a held-out question."""
    skipped: list[str] = []
    exchanges = read_exchanges(file, encoding, skipped)
    kept = without_held_out(exchanges, held_out)
    if not kept:
        raise UserError(f"sft.data: every row of {file} holds a validation or test question")
    if leaks := len(exchanges) - len(kept):
        log.warning("sft.data: left out %d rows that hold a validation or test question", leaks)
    counts = {"rows": len(kept), "skipped": len(skipped), "dropped_held_out": leaks}
    return [_example(exchange, form, renderer) for exchange in kept], counts


def _example(exchange: Exchange, form: Prompt, renderer: Renderer) -> Example:
    """Teach the completion as it is written. Only an opening that it has is given to the model."""
    text, messages = exchange.completion, exchange.messages
    prompt = replace(form, text=exchange.prompt, messages=messages or ()).for_chat(
        messages is not None
    )
    if not text.startswith(prompt.opening):
        prompt = replace(prompt, opening="")
    target = renderer.encode_more(text.removeprefix(renderer.opening(prompt)))
    said = Completion(text, "stop", renderer.encode(prompt), target)
    return Example.of([said], renderer.end_of_turn(prompt))
