"""Refuse the paths that SLURM's plugin would hand to a shell without enough quoting."""

import re
from collections.abc import Iterable
from pathlib import Path

from cotrain.errors import UserError

# The job's command goes inside the double quotes of `sbatch --wrap`, and some of its arguments
# are quoted by Python's `repr`, whose backslashes mean nothing to a shell.
_MANGLED = re.compile(r"[$`\\\x00-\x1f]|'.*\"|\".*'")
_NEEDS_QUOTES = re.compile(r"[^\w@%+:,./~-]")  # the interpreter gets none


def check_slurm_paths(python: str, others: Iterable[Path]) -> None:
    if found := _NEEDS_QUOTES.search(python):
        raise UserError(
            f"Snakemake's SLURM plugin cannot start {python}, because of the {found[0]!r} in its "
            "path; install the environment in another folder"
        )
    for path in others:
        if _MANGLED.search(str(path)):
            raise UserError(
                f"Snakemake's SLURM plugin cannot pass {path} to a job; use a folder whose path "
                "has no $, backtick, backslash or control character, and one kind of quote at most"
            )
