"""Start Snakemake on the installed workflow, from any folder."""

import json
import os
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from snakemake.cli import get_argument_parser, get_profile_dir, main

from cotrain.errors import UserError
from cotrain.installation import bundle
from cotrain.pipeline.plan import STAGES
from cotrain.pipeline.rerun import RERUN_VARIABLE, Rerun
from cotrain.pipeline.slurm_plugin import require_plugin
from cotrain.pipeline.study_files import STUDY_VARIABLE, find_study

TARGETS = ("all", *STAGES)
SLURM_PROFILE = "slurm"


def run(arguments: Sequence[str], rerun: Rerun | None = None) -> None:
    files, passed = split_arguments(arguments)
    os.environ[STUDY_VARIABLE] = json.dumps([str(file.absolute()) for file in files])
    if rerun:
        os.environ[RERUN_VARIABLE] = rerun.model_dump_json()
    main(["--snakefile", str(bundle() / "Snakefile"), *["rerun"] * bool(rerun), *passed])


def split_arguments(arguments: Sequence[str]) -> tuple[list[Path], list[str]]:
    """Split the arguments into the study's files and Snakemake's flags, and add defaults."""
    if _asks_for_slurm(arguments):
        require_plugin()  # or Snakemake would only call the executor an invalid choice
    parsed, _ = get_argument_parser().parse_known_intermixed_args(list(arguments))
    named = [word for word in parsed.targets if word not in TARGETS]
    if len(named) + bool(parsed.configfile) > 1:
        both = " and ".join(map(str, [*named, *(parsed.configfile or [])]))
        raise UserError(f"name one study, not {both}; the targets are {', '.join(TARGETS)}")
    files = list(map(find_study, named or parsed.configfile or [None]))
    flags = ArgumentParser(add_help=False, allow_abbrev=False)
    flags.add_argument("--configfile", "--configfiles", nargs="+")
    flags.add_argument("--profile", action="append", default=[])
    own, rest = flags.parse_known_args(arguments)
    for word in parsed.targets:
        rest.remove(word)
    passed = [word for word in parsed.targets if word in TARGETS]
    for name in own.profile:
        is_shipped = name == SLURM_PROFILE and not get_profile_dir(name)
        passed.append(f"--profile={bundle() / name if is_shipped else name}")
    if not (parsed.cores or parsed.jobs or parsed.executor or parsed.profile):
        passed.append("--cores=all")
    return files, [*passed, *rest]


def _asks_for_slurm(arguments: Sequence[str]) -> bool:
    flags = ArgumentParser(add_help=False, allow_abbrev=False)
    flags.add_argument("--profile", "--executor", "-e", action="append", default=[], dest="names")
    return any(
        Path(name).name == SLURM_PROFILE for name in flags.parse_known_args(arguments)[0].names
    )
