"""The peak memory and the time of `prepare_data` on a file of a million GSM8K-sized problems.

The job runs as the workflow runs it: its script, in a fresh process. The last line is JSON.
"""

import argparse
import csv
import json
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from scaling import SMOKE, run

from cotrain.config.load import load_study
from cotrain.pipeline.planner import make_plan

GOAL_MIB = 2048
NAMES = ("Ada", "Bilal", "Chen", "Dolores", "Emeka", "Farah", "Gustav", "Hana", "Ivan", "Zoë")
GOODS = ("apples", "notebooks", "candles", "muffins", "tickets", "seedlings", "postcards")


def problems(count: int) -> Iterator[dict[str, str]]:
    """In GSM8K's layout. One in ten has a curly apostrophe, for which Python doubles its size."""
    draw = random.Random(0)
    for _ in range(count):
        name, goods = draw.choice(NAMES), draw.choice(GOODS)
        boxes, each, kept, price = (draw.randint(low, 99) for low in (12, 12, 2, 2))
        apostrophe = "’" if draw.random() < 0.1 else "'"
        stock, sold = boxes * each, boxes * each - kept
        yield {
            "question": (
                f"{name} runs a stall at the weekend market, and brings {boxes} boxes with {each} "
                f"{goods} in each. After putting {kept} aside for a neighbour{apostrophe}s party, "
                f"{name} sells all the others for ${price} apiece. How many dollars does the stall "
                "take in by the end of the day?"
            ),
            "answer": (
                f"The {boxes} boxes hold {boxes} * {each} = <<{boxes}*{each}={stock}>>{stock} "
                f"{goods} altogether.\nWithout those for the neighbour{apostrophe}s party, {name} "
                f"has {stock} - {kept} = <<{stock}-{kept}={sold}>>{sold} {goods} left to sell.\n"
                f"At ${price} apiece, the stall takes in {sold} * {price} = "
                f"<<{sold}*{price}={sold * price}>>{sold * price} dollars by the end of the day.\n"
                f"#### {sold * price}"
            ),
        }


def write(path: Path, count: int) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.DictWriter(file, ["question", "answer"])
            writer.writeheader()
            writer.writerows(problems(count))
        else:
            file.writelines(f"{json.dumps(row)}\n" for row in problems(count))


def measure(form: str, count: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as results:
        file = Path(results, f"problems.{form}")
        write(file, count)
        # Only the data job runs, so the model is never looked for.
        changes = {"policy.model": "owner/name", "policy.sft": None}
        overrides = {"results_dir": results, "data": {"source": str(file)}, "set": changes}
        plan = make_plan(load_study([SMOKE], overrides))
        job = next(job for job in plan.jobs.values() if job.rule == "prepare_data")
        cost = run(plan, job)
        counts = json.loads((plan.entry(job.key).folder / "counts.json").read_text())
        sizes = {name: counts[name] for name in ("read", "duplicates")}
        return sizes | {"file_mib": file.stat().st_size >> 20} | cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=1_000_000)
    parser.add_argument("--formats", nargs="+", choices=["csv", "jsonl"], default=["csv", "jsonl"])
    options = parser.parse_args()
    report = {form: measure(form, options.problems) for form in options.formats}
    print(json.dumps(report))
    if any(result["peak_mib"] >= GOAL_MIB for result in report.values()):
        sys.exit(f"the peak is not under {GOAL_MIB} MiB")


if __name__ == "__main__":
    main()
