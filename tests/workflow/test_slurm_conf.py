"""A site's SLURM_CONF, with stand-ins for SLURM's commands. tests/slurm has the real ones."""

import os

from launch import running, snakemake_command, stand_in, wait_for
from studies import ROOT

RECORD = 'echo "${0##*/} $SLURM_CONF $SLURM_CONF_SERVER $SLURM_NTASKS" >>"$SEEN"'
RUN_THE_JOB = """for word; do
  case $word in --wrap=*) SLURM_JOB_ID=2 SLURM_NTASKS=4 sh -c "${word#--wrap=}" >&2 ;; esac
done
echo 2"""


def test_sbatch_and_srun_get_the_sites_variables_and_not_the_enclosing_jobs(tmp_path):
    for name in ("sacct", "sacctmgr", "scancel", "scontrol", "sinfo", "squeue", "sshare"):
        stand_in(tmp_path, name, "true")
    stand_in(tmp_path, "srun", RECORD)
    path, seen = stand_in(tmp_path, "sbatch", f"{RECORD}\n{RUN_THE_JOB}"), tmp_path / "seen"
    seen.touch()
    site = {"SLURM_CONF": "/site/slurm.conf", "SLURM_CONF_SERVER": "127.0.0.1"}
    enclosing_job = {"SLURM_JOB_ID": "1", "SLURM_NTASKS": "8"}
    variables = os.environ | site | enclosing_job | {"PATH": path, "SEEN": str(seen)}
    submit = snakemake_command("data", "--profile", ROOT / "slurm", cores=None)
    with running(submit, tmp_path, env=variables) as controller:
        wait_for(lambda: seen.read_text().count("\n") >= 2, controller)
    assert [line.split() for line in seen.read_text().splitlines()[:2]] == [
        [name, *site.values()] for name in ("sbatch", "srun")
    ]
