"""Start Snakemake on the installed workflow, from any folder."""

import json
import os
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from snakemake.cli import get_argument_parser, get_profile_dir

from cotrain.errors import UserError
from cotrain.installation import bundle
from cotrain.pipeline.plan import STAGES
from cotrain.pipeline.rerun import RERUN_VARIABLE, Rerun
from cotrain.pipeline.slurm_plugin import require_plugin
from cotrain.pipeline.study_files import STUDY_VARIABLE, find_study

TARGETS = ("all", *STAGES)
SLURM_PROFILE = "slurm"


def run(arguments: Sequence[str], rerun: Rerun | None = None) -> NoReturn:
    files, passed = split_arguments(arguments)
    requests = {STUDY_VARIABLE: json.dumps([str(file.absolute()) for file in files])}
    requests |= {RERUN_VARIABLE: rerun.model_dump_json()} if rerun else {}
    # -P, or a file such as `random.py` in the user's folder would be imported.
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", str(bundle() / "Snakefile")]
    os.execve(sys.executable, [*command, *["rerun"] * bool(rerun), *passed], os.environ | requests)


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
