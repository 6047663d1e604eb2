"""The study that a command means: a file, a shipped one by name, or the demo."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from cotrain.config.load import load_study, parse_overrides
from cotrain.config.study import Study
from cotrain.errors import UserError
from cotrain.installation import bundle

Named = str | Path | list[Path] | None  # one study, or several files of which each refines the last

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
    if Path(str(name)).suffix in (".yaml", ".yml", ".json") and str(name) not in by_path:
        raise UserError(f"there is no study file {name}")
    named = Path(str(name or DEMO)).expanduser()
    here = sorted([*Path().glob("*.yaml"), *Path().glob("*.yml")]) if name else []
    found = [file for file in here if _writes_to(file, named)]
    if shipped := (known | by_path).get(str(name or DEMO)):
        found.append(shipped)
    found = found or [file for file in shipped_studies().values() if _writes_to(file, named)]
    if len(files := dict.fromkeys(file.resolve() for file in found)) > 1:
        raise UserError(f"{' and '.join(map(str, found))} are both '{name}'; name one file")
    if not files:
        if any((folder / "plans").is_dir() for folder in (named, "results" / named)):
            raise UserError(
                f"no one file here is the study '{name}'; name its files with --configfile"
            )
        close = get_close_matches(str(name), known, n=1)
        hint = (
            f"did you mean '{close[0]}'?"
            if close
            else "those are demo, smoke, lab/…, cpu/… and papers/…"
        )
        raise UserError(f"'{name}' is neither a study here nor a shipped one; {hint}")
    return found[0]


def _writes_to(file: Path, named: Path) -> bool:
    try:
        study = load_study([file])
    except UserError:  # not every YAML file is a study
        return False
    folder = Path(study.results_dir).expanduser() / study.study
    return str(named) == study.study or named.resolve() == folder.resolve()


def open_study(name: Named, overrides: Sequence[str]) -> tuple[Study, list[Path]]:
    """Return the arguments of `make_plan`. `overrides` are those of `--config`."""
    files = list(map(find_study, name)) if isinstance(name, list) else [find_study(name)]
    return load_study(files, parse_overrides(overrides)), files
