"""The work that both trainers are given."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

SOLVE = "Solve this problem step by step, and end with the final answer.\n\n{question}"
ANSWER = "{question}\nAnswer in one sentence."
JUDGE = "Problem: {question}\n\nSolution: {solution}\n\nIs the solution right? Answer briefly."


@dataclass(frozen=True)
class Group:
    template: str
    prompt_tokens: int | None  # give or take 10; None takes any
    has_signal: bool = True


@dataclass(frozen=True)
class Workload:
    groups: list[Group]  # of each step
    max_new_tokens: int


WORKLOADS = {
    "headline": Workload([Group(SOLVE, 120)] * 2, max_new_tokens=128),
    "realistic": Workload(
        [Group(SOLVE, 100), Group(ANSWER, 60, has_signal=False), Group(JUDGE, 180)],
        max_new_tokens=96,
    ),
    "smallest": Workload([Group(ANSWER, None)], max_new_tokens=2),  # only shows that it runs
}


def prompts(workload: Workload, steps: int, model: str) -> list[dict[str, Any]]:
    """For each step and group, the next GSM8K problem that gives a prompt of the group's length."""
    # Imported here, so that they do not count towards either trainer's memory.
    from transformers import AutoTokenizer

    from cotrain.config.data import Source
    from cotrain.tasks.sources import read_source

    tokenizer = AutoTokenizer.from_pretrained(model)
    downloads = Path("results", "store", "downloads")
    problems = iter(read_source(Source(source="gsm8k"), downloads)["train"])

    def next_for(group: Group) -> dict[str, Any]:
        for problem in problems:
            text = group.template.format(question=problem.question, solution=problem.solution)
            chat = [{"role": "user", "content": text}]
            ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
            if abs(len(ids) - (group.prompt_tokens or len(ids))) <= 10:
                return {"text": text, "has_signal": group.has_signal}
        raise ValueError(f"GSM8K has too few prompts of {group.prompt_tokens} tokens")

    return [next_for(group) for _ in range(steps) for group in workload.groups]
