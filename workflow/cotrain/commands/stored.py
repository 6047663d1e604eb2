"""Find the results that `status`, `show` and `export` are asked about."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cotrain.data.parquet import read_problems
from cotrain.errors import UserError, suggest
from cotrain.pipeline.history import latest_plan, plans_in_view, study_folders
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.planner import make_plan
from cotrain.pipeline.rerun import Selection
from cotrain.pipeline.study_files import Named, open_study

RESULTS = Path("results")


def stored_plans(study: Named, overrides: Sequence[str]) -> list[Plan]:
    """Return the plans of a study's file, name or folder, or of a whole results folder."""
    if overrides:
        return [make_plan(*open_study(study, overrides))]
    plans = list(map(latest_plan, _folders(study)))
    return [plan for plan in plans if plan.snapshots] or plans  # a server's plan is no study


def stored_plan(study: Named, overrides: Sequence[str], selection: Selection) -> Plan:
    """Return the latest plan that has the selection, among those whose settings still hold."""
    latest, *others = stored_plans(study, overrides)
    if others:
        raise UserError(f"name one study: {', '.join(plan.study for plan in [latest, *others])}")
    for plan in [latest] if overrides else plans_in_view(latest):
        with suppress(UserError):
            selection.snapshots(plan)
            return plan
    return latest


def has_chats(plan: Plan) -> bool:
    """Return whether the study's questions are chats, which go through a template by themselves."""
    files = (plan.entry(key).folder / "validation.parquet" for key in plan.jobs)
    return any(
        problem.is_chat for file in files if file.exists() for problem in read_problems(file)
    )


def _folders(study: Named) -> list[Path]:
    if isinstance(study, list):
        return [_folder_of(study)]
    given = Path(study or RESULTS).expanduser()
    for folder in (given, RESULTS / given):
        if (folder / "plans").is_dir():
            return [folder]
    if found := study_folders(given):
        return found
    if not study or given.is_dir():
        raise UserError(f"{given} holds no results; name a study's file or its folder")
    try:
        return [_folder_of(study)]
    except UserError:
        if given.suffix or not (names := [folder.name for folder in study_folders(RESULTS)]):
            raise
        raise UserError(f"no study '{study}' has results; {suggest(str(study), names)}") from None


def _folder_of(study: Named) -> Path:
    settings, _ = open_study(study, [])
    return Path(settings.results_dir).expanduser() / settings.study
