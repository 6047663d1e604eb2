"""Write `instructions.jsonl`, the prompts of the study `cpu/instructions`."""

import itertools
import json
import random
from pathlib import Path
from typing import Any

from instructions import CHECKS

TOPICS = """
bees bicycles bread bridges cats chess clocks clouds coffee deserts dolphins farms forests
gardens glaciers guitars harbours horses islands kites libraries lighthouses maps markets mountains
museums owls penguins pianos rivers robots schools ships snow stars tea trains villages volcanoes
whales
"""
REQUESTS = ("Write about {}.", "Tell me something about {}.", "What do you know about {}?")
KEYWORDS = ("morning", "history", "children", "quiet", "water", "friend", "journey", "winter")


def _instruction(kind: str, chance: random.Random) -> tuple[str, dict[str, Any]]:
    if kind == "keywords:existence":
        word = chance.choice(KEYWORDS)
        return f'Include the word "{word}".', {"keywords": [word]}
    if kind == "length_constraints:number_words":
        count = chance.choice([15, 20, 25])
        details = {"relation": "less than", "num_words": count}
        return f"Use fewer than {count} words.", details
    return {
        "punctuation:no_comma": "Do not use any commas.",
        "change_case:english_lowercase": "Use only lowercase letters.",
        "startend:quotation": "Put your whole answer in double quotes.",
    }[kind], {}


def write_prompts(file: Path) -> None:
    """Write each topic with each kind of instruction, and with each pair of kinds."""
    chance, rows = random.Random(0), []
    mixes = [*itertools.combinations(CHECKS, 1), *itertools.combinations(CHECKS, 2)]
    for topic, kinds in itertools.product(TOPICS.split(), mixes):
        texts, details = zip(*(_instruction(kind, chance) for kind in kinds), strict=True)
        request = " ".join([chance.choice(REQUESTS).format(topic), *texts])
        prompt = [{"role": "user", "content": request}]
        rows.append(
            {"prompt": prompt, "instruction_id_list": kinds, "kwargs": details, "topic": topic}
        )
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")


if __name__ == "__main__":
    write_prompts(Path(__file__).with_name("instructions.jsonl"))
