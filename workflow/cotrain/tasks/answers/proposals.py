"""How questions are proposed, and how questions and solutions are scored."""

import re

from cotrain.core.roles import Voice
from cotrain.core.tags import EVALUATOR, blocks, has_one, parse_verdict

PROPOSER = "proposer"
SCREENER = "screener"

PROPOSING = Voice(
    "Write one new problem inside <question> </question>. It must be complete in itself, hard but "
    "solvable, and have one short final answer. If an example follows, keep to its subject, but "
    "do not copy it.\n\nExample: {question}\n\n",
    "<question>",
    "</question>",
)
SCREENING = Voice(
    "Rate this problem from 1 to 10, inside <score> </score>. Give 8 or more only if it is clear, "
    "complete and solvable, and does not state its own answer.\n\nProblem: {question}\n\n",
    "<score>",
    "</score>",
)
SCORING = Voice(
    "Check this solution inside <evaluate> </evaluate>, then rate it from 1 to 10 inside <score> "
    "</score>. Give 8 or more only if its final answer is right.\n\n"
    "Problem: {question}\n\nSolution: {response}\n\n",
    "<evaluate>",
    ("</score>", "</verify>"),
    like=EVALUATOR,
)

REFERENCE_CHECK = Voice(
    "Does the solution end in the reference answer? Say correct or wrong.\n\n"
    "Problem: {question}\n\nSolution: {response}\n\nReference answer: {reference}\n\n",
    "<verify>",
    "</verify>",
)
_SCORE = re.compile(r"(10(?:\.0{1,3})?|[1-9](?:\.\d{1,3})?)(?:\s*/\s*10)?", re.ASCII)
_SCORE_TAG = re.compile(r"<(/?score)>", re.IGNORECASE)


def read_score(text: str) -> float | None:
    """Read the last score block as 0 to 1. Without one, a verdict counts as 10 or 1."""
    if scores := blocks(text, "score"):
        return (float(match[1]) - 1) / 9 if (match := _SCORE.fullmatch(scores[-1])) else None
    verdict = parse_verdict(text)
    return None if verdict is None else float(verdict)


def format_reward(text: str, tag: str) -> float:
    """Return 1 for one filled block, a half if the tag stands more often, and else 0."""
    return 0 if not any(blocks(text, tag)) else 1 if has_one(text, tag) else 0.5


def without_scores(text: str) -> str:
    """Defuse a score that is planted in what is to be rated, so that it cannot be echoed."""
    return _SCORE_TAG.sub(r"[\1]", text)
