"""The plans that a study has been run with. They tell what it is without its file or overrides."""

from pathlib import Path

from cotrain.errors import DamagedError, UserError
from cotrain.pipeline.plan import Plan
from cotrain.store.formats import read_versioned, write_versioned

_HISTORY = "history.json"  # the plans' file times would not survive a copy


def note_start(frozen: Path) -> None:
    folder = frozen.parents[1]
    earlier = [path.name for path in started_plans(folder) if path != frozen]
    write_versioned(folder / _HISTORY, "history", {"plans": [*earlier, frozen.name]})


def started_plans(study_folder: Path) -> list[Path]:
    """Oldest first. A dry run's plan is not among them."""
    try:
        names = read_versioned(study_folder / _HISTORY, "history")["plans"]
    except (FileNotFoundError, DamagedError):  # `clean` then spares the jobs of every plan
        return []
    return [path for name in names if (path := study_folder / "plans" / name).is_file()]


def all_plans(study_folder: Path) -> list[Path]:
    """Oldest first, and those that were never started before all others."""
    started = started_plans(study_folder)
    others = set(study_folder.glob("plans/[!.]*.json")) - set(started)
    return [*sorted(others, key=lambda path: path.stat().st_mtime), *started]


def study_folders(results_dir: Path) -> list[Path]:
    return sorted({plan.parents[1] for plan in results_dir.glob("*/plans/[!.]*.json")})


def read_plan(frozen: Path) -> Plan:
    """As it applies to where its results folder is now."""
    here = {"workdir": frozen.absolute().parents[2], "results_dir": Path(), "redo": {}}
    return Plan.thaw(frozen).model_copy(update=here)


def latest_plan(study_folder: Path) -> Plan:
    if not (plans := all_plans(study_folder)):
        raise UserError(f"{study_folder} holds no results; start the study with `cotrain run`")
    return read_plan(plans[-1])
