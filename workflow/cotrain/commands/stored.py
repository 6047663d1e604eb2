"""Find the results that `status`, `show` and `export` are asked about."""

from collections.abc import Sequence
from pathlib import Path

from cotrain.errors import UserError, suggest
from cotrain.pipeline.history import latest_plan, study_folders
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.study_files import open_study

RESULTS = Path("results")


def stored_plans(study: str | None, overrides: Sequence[str]) -> list[Plan]:
    """`study` is a study's file, name or folder, or a results folder. The default is `results`."""
    return [latest_plan(folder) for folder in _folders(study, overrides)]


def stored_plan(study: str | None, overrides: Sequence[str]) -> Plan:
    folder, *others = _folders(study, overrides)
    if others:
        raise UserError(f"name one study: {', '.join(map(str, [folder, *others]))}")
    return latest_plan(folder)


def _folders(study: str | None, overrides: Sequence[str]) -> list[Path]:
    if not overrides:
        given = Path(study or RESULTS).expanduser()
        for folder in (given, RESULTS / given):
            if (folder / "plans").is_dir():
                return [folder]
        if found := study_folders(given):
            return found
        if not study or given.is_dir():
            raise UserError(f"{given} holds no results; name a study's file or its folder")
    try:
        settings, _ = open_study(study, overrides)
    except UserError:
        names = [folder.name for folder in study_folders(RESULTS)]
        if overrides or not names or Path(str(study)).suffix:
            raise
        raise UserError(f"no study '{study}' has results; {suggest(str(study), names)}") from None
    return [Path(settings.results_dir).expanduser() / settings.study]
