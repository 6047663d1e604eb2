"""Run lab/cotraining-map on chains of several lengths, and draw where a verifier pays.

The last line is JSON, with each arm's test accuracy by length and seed.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import pandas as pd

from cotrain.api import run_study
from cotrain.config.load import load_study
from cotrain.notebook import panels

STUDY = Path(__file__).parents[1] / "config/lab/cotraining-map.yaml"
LABELS = {"grpo": "One model (grpo)", "frozen": "Frozen verifier", "tango": "Co-trained (tango)"}


def measure(length: int, cores: int, changes: dict[str, Any]) -> pd.DataFrame:
    """Return each run's test accuracy on chains of this length, with a budget in proportion."""
    study = load_study([STUDY], {"set": changes})
    task, budget = study.data.arithmetic, study.train.compute_budget
    assert budget is not None
    sized = {
        "data.arithmetic.steps": length,
        "data.arithmetic.problems": min(task.problems, task.modulus * (2 * task.modulus) ** length),
        "train.compute_budget": budget * length / task.steps,
    }
    name = f"{study.study}-{length}"
    tables = run_study(STUDY, "evaluate", f"--cores={cores}", study=name, set=changes | sized)
    last = tables["metrics"].query("metric == 'accuracy' and round == round.max()")
    runs = last.merge(tables["sweeps"], on="arm")
    return with_best_grpo(runs).query("split == 'test'").assign(length=length)


def with_best_grpo(runs: pd.DataFrame) -> pd.DataFrame:
    """Keep only that arm of grpo's sweep which did best on validation problems."""
    tried = runs.query("sweep == 'grpo' and split == 'validation'")
    best = tried.groupby("arm").value.mean().idxmax()
    return runs[(runs.sweep != "grpo") | (runs.arm == best)]


def draw(runs: pd.DataFrame, path: Path) -> None:
    """Draw a panel for each verifier, with a line through the means and a dot for each seed."""
    levels = runs[runs.sweep != "grpo"].level.unique()
    figure, axes = panels(len(levels), columns=len(levels), height=3.2)
    for level, panel in zip(levels, axes, strict=True):
        shown = runs[(runs.sweep == "grpo") | (runs.level == level)]
        for sweep, label in LABELS.items():
            arm = shown[shown.sweep == sweep].assign(percent=lambda rows: 100 * rows.value)
            (line,) = panel.plot(arm.groupby("length").percent.mean(), label=label)
            panel.scatter(arm.length, arm.percent, s=14, color=line.get_color())
        panel.set(
            title=f"The verifier first catches {1 - float(level):.0%} of wrong subtractions",
            xlabel="Steps in a problem",
            xticks=runs.length.unique(),
            ylim=(0, 103),
        )
        panel.title.set_size(10)
    axes[0].set_ylabel("Greedy test accuracy at equal compute, %")
    axes[-1].legend(frameon=False)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lengths", type=int, nargs="+", default=[3, 8])
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--set", type=json.loads, default={}, help="changes to the study, as JSON")
    parser.add_argument("--figure", type=Path, default=Path("where-it-pays.png"))
    given = parser.parse_args()
    runs = pd.concat(measure(length, given.cores, given.set) for length in given.lengths)
    draw(runs, given.figure)
    by_arm = runs.groupby(["length", "arm"]).value.agg(list)
    print(json.dumps({length: by_arm[length].to_dict() for length in given.lengths}))


if __name__ == "__main__":
    main()
