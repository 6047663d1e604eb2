"""Start Snakemake on the installed workflow, from any folder."""

import json
import os
import shlex
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path

from snakemake.cli import args_to_api, get_argument_parser, get_profile_dir, parse_args
from snakemake.exceptions import print_exception
from snakemake_interface_logger_plugins.registry import LoggerPluginRegistry

from cotrain.console import handler
from cotrain.errors import UserError
from cotrain.installation import bundle
from cotrain.pipeline.plan import STAGES
from cotrain.pipeline.rerun import RERUN_VARIABLE, Rerun
from cotrain.pipeline.slurm_plugin import SLURM_PROFILE, asks_for_slurm, require_plugin
from cotrain.pipeline.study_files import STUDY_VARIABLE, find_study
from cotrain.redaction import redact

TARGETS = ("all", *STAGES)
VERBOSE = "--verbose"


def run(arguments: Sequence[str], rerun: Rerun | None = None) -> None:
    files, passed = split_arguments(arguments)
    os.environ[STUDY_VARIABLE] = json.dumps([str(file.absolute()) for file in files])
    if rerun:
        os.environ[RERUN_VARIABLE] = rerun.model_dump_json()
    parsed, _ = get_argument_parser().parse_known_intermixed_args(passed)
    has_own_output = (
        parsed.dryrun or parsed.printshellcmds or parsed.logger or parsed.quiet is not None
    )
    handler.LogHandler.verbose = bool(parsed.verbose or has_own_output)
    if VERBOSE in passed:  # a second one is Snakemake's, for its debugging output
        passed.remove(VERBOSE)
    if not parsed.logger:
        LoggerPluginRegistry().register_plugin("cotrain", handler)
        passed.append("--logger=cotrain")
    snakefile = ["--snakefile", str(bundle() / "Snakefile"), *["rerun"] * bool(rerun)]
    has_succeeded = _run_snakemake([*snakefile, *passed])
    if console := handler.LogHandler.latest:
        command = redact(shlex.join(["cotrain", *sys.argv[1:]]))
        for line in console.closing_lines(has_succeeded, command):
            print(line, file=sys.stderr)
    sys.exit(0 if has_succeeded else 1)


def _run_snakemake(arguments: list[str]) -> bool:
    """Do as Snakemake's `main` does, without its line on profiles, and return whether it worked."""
    try:
        try:
            with redirect_stderr(said := StringIO()):
                parser, parsed = parse_args(arguments)
        except SystemExit:  # at a wrong flag
            print(said.getvalue(), end="", file=sys.stderr)
            raise
        return bool(args_to_api(parsed, parser))
    except Exception as error:
        print_exception(error)
        return False


def split_arguments(arguments: Sequence[str]) -> tuple[list[Path], list[str]]:
    """Split the arguments into the study's files and Snakemake's flags, and add defaults."""
    if asks_for_slurm(arguments):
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
