"""Corrections to Snakemake's SLURM plugins, which a run without SLURM does not need."""

import os
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from cotrain.errors import UserError
from cotrain.installation import install_command

SLURM_PROFILE = "slurm"
PLUGIN = "snakemake_executor_plugin_slurm"  # submits jobs
JOBSTEP_PLUGIN = "snakemake_executor_plugin_slurm_jobstep"  # calls srun inside each
# These tell SLURM's commands where the configuration is. Both plugins delete them, along with the
# variables that describe an enclosing job.
SITE_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER")


def asks_for_slurm(arguments: Sequence[str]) -> bool:
    """Return whether these flags, or Snakemake's variable for a default profile, mean SLURM."""
    flags = ArgumentParser(add_help=False, allow_abbrev=False)
    flags.add_argument("--profile", "--executor", "-e", action="append", default=[], dest="names")
    names = flags.parse_known_args(arguments)[0].names or [os.environ.get("SNAKEMAKE_PROFILE", "")]
    return any(Path(name).name == SLURM_PROFILE for name in names)


def require_plugin() -> None:
    """Raise a UserError unless Snakemake can submit jobs to SLURM."""
    try:
        import_module(PLUGIN)
    except Exception as error:  # as it is imported, it also probes for commands
        raise UserError(
            f"running on SLURM needs {PLUGIN.replace('_', '-')}, which cannot be imported "
            f"({error}); install it with: {install_command()}"
        ) from None


def patch_plugins() -> None:
    """Patch the plugins that Snakemake has loaded, which are all those that are installed."""
    site = {name: os.environ[name] for name in SITE_VARIABLES if name in os.environ}
    if plugin := sys.modules.get(PLUGIN):
        _retry_preempted_jobs(plugin)
        _keep_for_sbatch(plugin, site)
    if jobstep := sys.modules.get(JOBSTEP_PLUGIN):
        _keep_for_srun(jobstep, site)


def _retry_preempted_jobs(plugin: Any) -> None:
    """Report a preempted job as cancelled. The plugin would wait for SLURM to requeue it."""
    query = plugin.query_job_status

    async def query_job_status(*arguments: Any) -> tuple[dict[str, str] | None, Any]:
        states, duration = await query(*arguments)
        for job_id, state in (states or {}).items():
            if state == "PREEMPTED":
                states[job_id] = "CANCELLED"
        return states, duration

    plugin.query_job_status = query_job_status


def _keep_for_sbatch(plugin: Any, variables: dict[str, str]) -> None:
    """Restore the variables after the clean-up that follows a start inside a SLURM job."""
    delete = plugin.delete_slurm_environment

    def delete_slurm_environment() -> None:
        delete()
        os.environ.update(variables)

    plugin.delete_slurm_environment = delete_slurm_environment


def _keep_for_srun(jobstep: Any, variables: dict[str, str]) -> None:
    """Add the variables to the environment in which the plugin starts srun or an MPI job."""

    def popen(command: str, env: dict[str, str] | None = None, **options: Any) -> Any:
        return subprocess.Popen(command, env=(env or os.environ) | variables, **options)

    jobstep.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": popen})
