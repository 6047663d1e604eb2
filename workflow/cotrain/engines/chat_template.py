"""Render a role's prompt through a model's chat template, as its publisher meant it."""

import logging
import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cache, cached_property
from typing import Any

from jinja2 import TemplateError

from cotrain.core.roles import THINK, THINKING_SWITCHES, Message, Prompt, opens_think
from cotrain.errors import UserError

# What a template gets when it asks for today's date, so that no prompt changes at midnight.
PINNED_DATE = datetime(2024, 7, 26)
_DATE_FIELDS = [f"%{flag}{code}" for code in "aAbBcdDeFHIjmMpSTuwxXyYzZ" for flag in ("", "-")]
# transformers passes no function to a template, so a macro hides its `strftime_now`.
_PINNED_CLOCK = (
    "{% macro strftime_now(layout) %}{{ layout"
    + "".join(f" | replace({field!r}, {PINNED_DATE.strftime(field)!r})" for field in _DATE_FIELDS)
    + " }}{% endmacro %}"
)

_OPEN_THINK = re.compile(r"<think>\s*\Z")
_CLOSED_THINK = re.compile(r"(<think>\s*)?</think>\s*\Z")
_QUESTION, _REPLY = "cotrain's question", "cotrain's reply"  # to find in what a template renders

log = logging.getLogger(__name__)


class ChatTemplate:
    def __init__(self, tokenizer: Any) -> None:
        if not tokenizer.chat_template:
            raise UserError(f"chat: {tokenizer.name_or_path} has no chat template")
        self._tokenizer = tokenizer
        self._source: str = tokenizer.get_chat_template()

    def render(self, prompt: Prompt) -> str:
        """Return the conversation up to the end of the role's opening."""
        own = (text for speaker, text in prompt.messages if speaker == "system")
        system = "\n\n".join(filter(None, [prompt.system, *own]))
        messages = [("system", system)] if system else []
        messages += [message for message in prompt.messages if message[0] != "system"]
        messages.append(("user", (prompt.text + prompt.observation).strip()))
        options = self._options(prompt)
        text = self._apply(messages, options, invite=True)
        if system.strip() not in text:
            raise UserError(f"system: {self._name} drops it; move the text into `prompt`")
        if not prompt.opening:
            return text
        if THINK not in self._source:  # a reply may have a header of its own, such as a channel
            with suppress(UserError):
                reply = self._apply([*messages, ("assistant", _REPLY)], options)
                header = reply.rpartition(_REPLY)[0]
                text = header if header.startswith(text) else text
            return text + prompt.opening
        if opens_think(prompt.opening):
            return with_opening(_CLOSED_THINK.sub("", text), prompt.opening)
        if is_thinking(text):
            text += "\n</think>\n\n" if text.endswith("\n") else "</think>"
        return text + prompt.opening

    def follow(self, prompt: Prompt) -> str:
        """Return what follows a reply: its end, this prompt as a new message, and the opening."""
        earlier = ("user", _QUESTION), ("assistant", _REPLY)
        return self.render(replace(prompt, messages=earlier)).partition(_REPLY)[2]

    @cached_property
    def frame(self) -> tuple[str, str]:
        """Return the text that the template puts before a reply, and the text after it."""
        with suppress(UserError):
            rendered = self._apply([("user", _QUESTION), ("assistant", _REPLY)], {})
            before, found, after = rendered.partition(_REPLY)
            return before, after if found else ""
        return "", ""

    @property
    def _name(self) -> str:
        return f"the chat template of {self._tokenizer.name_or_path}"

    def _options(self, prompt: Prompt) -> dict[str, Any]:
        """Add the thinking mode that the opening implies to the user's own options."""
        for option in prompt.template_options:
            if option not in self._source:
                _warn_once(f"template_options: {self._name} does not read '{option}'")
        decides = bool(prompt.opening) and THINK in self._source
        mode = dict.fromkeys(THINKING_SWITCHES, opens_think(prompt.opening)) if decides else {}
        return mode | prompt.template_options

    @cached_property
    def _takes_parts(self) -> bool:
        """Return whether content must be a list of parts, or plain text would be dropped."""
        with suppress(UserError):
            return _QUESTION not in self._run([{"role": "user", "content": _QUESTION}], {}, True)
        return True

    def _apply(self, messages: list[Message], options: dict[str, Any], invite: bool = False) -> str:
        conversation = [
            {
                "role": role,
                "content": [{"type": "text", "text": text}] if self._takes_parts else text,
            }
            for role, text in messages
        ]
        return self._run(conversation, options, invite)

    def _run(self, conversation: list[Any], options: dict[str, Any], invite: bool) -> str:
        try:
            return self._tokenizer.apply_chat_template(
                conversation,
                tokenize=False,
                add_generation_prompt=invite,
                chat_template=_PINNED_CLOCK + self._source,
                **options,
            )
        except (TemplateError, TypeError) as error:
            has_system = conversation[0]["role"] == "system"
            advice = "; if it takes no `system`, move that text into `prompt`" * has_system
            raise UserError(f"chat: {self._name} failed ({error}){advice}") from None


def is_thinking(text: str) -> bool:
    """Return whether the text ends by opening a think block."""
    return bool(_OPEN_THINK.search(text))


def has_thought(text: str) -> bool:
    """Return whether the text ends by closing a think block."""
    return bool(_CLOSED_THINK.search(text))


def with_opening(text: str, opening: str) -> str:
    """Append the opening, without its `<think>` if the text has just opened that block."""
    if opens_think(opening) and is_thinking(text):
        return text + opening.lstrip().removeprefix(THINK).lstrip()
    return text + opening


@cache
def _warn_once(message: str) -> None:
    log.warning(message)
