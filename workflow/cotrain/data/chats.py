"""Read a cell that holds a chat, as TRL, verl and OpenAI's interface write one."""

from typing import Any

from cotrain.core.roles import Message
from cotrain.data.cells import cell_text, exact_text, one_text, parse_cell
from cotrain.errors import UserError

SPEAKERS = ("system", "user", "assistant")
UNRENDERED = ("tool_calls", "function_call", "reasoning_content", "thinking")


def messages_in(cell: Any, column: str) -> list[Message] | None:
    """Return a cell's messages, or None if it is no chat."""
    parsed = parse_cell(cell)
    items = parsed if isinstance(parsed, list) else [parsed]
    objects = [item for item in items if isinstance(item, dict)]
    # A text that only looks like JSON, such as a question about some, stays a text.
    is_written = parsed is not cell
    if not objects or (is_written and not (isinstance(parsed, list) and "role" in objects[0])):
        return None
    return [_message(item, f"message {n} in '{column}'", column) for n, item in enumerate(items, 1)]


def split_chat(cell: Any, column: str) -> tuple[list[Message] | None, str]:
    """Return the earlier messages of a question's cell, if it is a chat, and the question."""
    if (chat := messages_in(cell, column)) is None:
        return None, one_text(cell, column)
    return before_question(chat, column), chat[-1][1].strip()


def before_question(chat: list[Message], column: str) -> list[Message]:
    if not chat or chat[-1][0] != "user":
        raise UserError(f"the chat in '{column}' must have the user's message before the response")
    return chat[:-1]


def _message(item: Any, place: str, column: str) -> Message:
    if not isinstance(item, dict) or item.get("role") is None or item.get("content") is None:
        raise UserError(f"{place} must have a role and a content, not {cell_text(item)[:60]}")
    speaker, content = item["role"], item["content"]
    if speaker not in SPEAKERS:
        raise UserError(f"{place} has the role {speaker!r:.20}; use system, user or assistant")
    for key in filter(item.get, UNRENDERED):
        raise UserError(
            f"{place} has '{key}', which cotrain cannot render; put it into the content"
        )
    if isinstance(content, list):
        if not all(isinstance(part, dict) and part.get("type") == "text" for part in content):
            raise UserError(f"{place} must hold only text, not {cell_text(content)[:60]}")
        content = "".join(str(part.get("text") or "") for part in content)
    return speaker, exact_text(content, column)
