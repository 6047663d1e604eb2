"""The study that a command means: a file, a shipped one by name, or the demo."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from cotrain.config.load import load_study, parse_overrides
from cotrain.config.study import Study
from cotrain.errors import UserError, suggest
from cotrain.installation import bundle

DEMO = "demo"
# How `cotrain run` names the files. Snakemake's own --configfile would parse them first, and fail
# with a traceback where cotrain reads another encoding or names the line.
STUDY_VARIABLE = "COTRAIN_STUDY"


def shipped_studies() -> dict[str, Path]:
    """Return the shipped studies by their path under `config`, such as `lab/tango`."""
    folder = bundle() / "config"
    files = {str(f.relative_to(folder).with_suffix("")): f for f in sorted(folder.rglob("*.yaml"))}
    return {DEMO: files.pop("config")} | files


def find_study(name: str | Path | None) -> Path:
    """Find a study's file by its path, as a shipped one, or by its name or folder of results.

    A shipped one is `tango`, `lab/tango` or `config/lab/tango.yaml`.
    """
    if name and Path(name).expanduser().is_file():
        return Path(name).expanduser()
    known = shipped_studies()
    known |= {Path(long).name: file for long, file in known.items()}
    # Not `tango.yaml`, which more likely means a file of the user's that is not there.
    by_path = {str(file.relative_to(bundle())): file for file in known.values()}
    if file := (known | by_path).get(str(name or DEMO)):
        return file
    if Path(str(name)).suffix in (".yaml", ".yml", ".json"):
        raise UserError(f"there is no study file {name}")
    if file := _file_of_results(Path(str(name)).expanduser(), shipped_studies().values()):
        return file
    raise UserError(
        f"'{name}' is no file, no shipped study and no study here; {suggest(str(name), known)}"
    )


def _file_of_results(named: Path, shipped: Iterable[Path]) -> Path | None:
    """Return the file in this folder, or else the shipped one, whose results have this name."""
    for files in (sorted([*Path().glob("*.yaml"), *Path().glob("*.yml")]), shipped):
        found = [file for file in files if _writes_to(file, named)]
        if len(found) > 1:
            raise UserError(f"{' and '.join(map(str, found))} are both '{named}'; name one file")
        if found:
            return found[0]
    return None


def _writes_to(file: Path, named: Path) -> bool:
    try:
        study = load_study([file])
    except UserError:  # not every YAML file is a study
        return False
    folder = Path(study.results_dir).expanduser() / study.study
    return str(named) == study.study or named.resolve() == folder.resolve()


def open_study(name: str | Path | None, overrides: Sequence[str]) -> tuple[Study, list[Path]]:
    """Return the arguments of `make_plan`. `overrides` are those of `--config`."""
    files = [find_study(name)]
    return load_study(files, parse_overrides(overrides)), files
