"""Usage: python tests/stored/make.py NUMBER

Stores a killed run of each study here in NUMBER.tar.xz. Add an archive whenever a format's version
rises, and never replace one: they stand for what users have on their disks.
"""

import os
import re
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

HERE = Path(__file__).resolve().parent
os.environ |= {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
sys.path.insert(0, str(HERE.parent))

import pytest  # noqa: E402

from cotrain.config.load import load_study  # noqa: E402
from cotrain.pipeline.planner import make_plan  # noqa: E402
from cotrain.pipeline.reconcile import reconcile  # noqa: E402
from cotrain.runtime.runner import run_job  # noqa: E402
from studies import Killed, kill_after_checkpoint, run  # noqa: E402


def store_killed_run(study):
    """One round is finished and evaluated, and the second is killed after its first step."""
    first = make_plan(load_study([study], {"rounds": 1}))
    run(first, through="evaluate")
    plan = make_plan(load_study([study], {}))
    job = next(job for job in reconcile(plan) if job.rule == "train_round")
    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        kill_after_checkpoint(patch, job.spec().train.steps_per_round + 1)
        run_job(plan, job)
    assert any(plan.entry(job.key).work.glob("checkpoint-*"))
    plan.freeze()


def make_portable(folder):
    """Paths become relative, padded with JSON's white space to keep the recorded sizes."""
    absolute = re.compile(rf'"{re.escape(str(folder))}/?([^"]*)"')
    for file in folder.rglob("*.json"):
        text = file.read_text()
        file.write_text(absolute.sub(lambda m: f'"{m[1] or "."}"'.ljust(len(m[0])), text))
    for file in folder.rglob("README.md"):  # peft's, which names its base by its path
        file.write_text(file.read_text().replace(str(folder), ".".ljust(len(str(folder)), "/")))
    for log in folder.rglob("log.txt"):  # they name the host
        log.unlink()
    for file in filter(Path.is_file, folder.rglob("*")):
        assert str(folder).encode() not in file.read_bytes(), file


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(number):
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for study in sorted(HERE.glob("*.yaml")):
            store_killed_run(Path(shutil.copy(study, ".")))
        make_portable(Path.cwd())
        with tarfile.open(HERE / f"{number}.tar.xz", "x:xz") as archive:
            for path in sorted(Path().iterdir()):
                archive.add(path, filter=anonymous)


if __name__ == "__main__":
    main(sys.argv[1])
