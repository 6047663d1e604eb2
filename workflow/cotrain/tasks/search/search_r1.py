"""Search-R1's questions, which are stored as chats in verl's layout."""

import re
from typing import Any

from cotrain.data.cells import one_text
from cotrain.data.table import Table
from cotrain.errors import UserError

PROMPT = "prompt"
REWARD = "reward_model"
TARGET = f"{REWARD}.ground_truth.target"
# The instruction's wording varies between forks, but it shows these tags and then asks.
ANSWER_TAG = "</answer>"
QUESTION_LABEL = re.compile(r"\bQuestion:")


def is_search_r1(table: Table) -> bool:
    """Return whether its ground truth has a `target`, which maths sets in verl's layout lack."""
    return REWARD in table.columns and any(target(row) is not None for row in table.rows)


def target(row: dict[str, Any]) -> Any:
    match row[REWARD]:
        case {"ground_truth": {"target": answers}}:
            return answers
    return None


def question_in(prompt: Any) -> str:
    """Return the user's message, without the instruction."""
    if isinstance(prompt, list):
        prompt = [t for t in prompt if not (isinstance(t, dict) and t.get("role") == "system")]
    message = one_text(prompt, PROMPT)
    if ANSWER_TAG not in message:
        return message
    if mark := QUESTION_LABEL.search(message, message.index(ANSWER_TAG)):
        return message[mark.end() :].strip()
    raise UserError(
        f"'{PROMPT}' holds an instruction with no 'Question:' after it; add a 'question' column"
    )
