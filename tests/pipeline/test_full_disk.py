"""On a real, small file system."""

import sys

import pytest

from launch import call
from studies import ROOT, digests, keys, plan_of, run

SCRIPT = """
import shutil, sys
from pathlib import Path
import numpy, safetensors.torch, torch
from cotrain.errors import DiskFullError
from cotrain.runtime import runner
from cotrain.store.atomic import atomic
from cotrain.store.parquet import write_rows

disk, entry, kept, *job = sys.argv[1:]
noise = torch.rand(1 << 20)
for name, write in {
    "python": lambda path: path.write_bytes(noise.numpy().tobytes()),
    "numpy": lambda path: numpy.save(path.open("wb"), noise.numpy()),
    "torch": lambda path: torch.save(noise, path),
    "safetensors": lambda path: safetensors.torch.save_file({"a": noise}, path),
    "pyarrow": lambda path: write_rows(path, [{"a": noise.tolist()}]),
}.items():
    try:
        with atomic(Path(disk, name)) as scratch:
            scratch.mkdir()
            write(scratch / "file")
    except DiskFullError as error:
        print(name, "said:", error)
assert not list(Path(disk).iterdir())

saved = runner.Context.checkpoint_saved
def save_and_fill(context, position):
    saved(context, position)
    if position == 2:
        Path(disk, "ballast").write_bytes(bytes(shutil.disk_usage(disk).free))
runner.Context.checkpoint_saved = save_and_fill
sys.argv[1:] = job
try:
    runner.main("train_round")
finally:
    shutil.copytree(entry, kept)
"""


@pytest.mark.slow
def test_every_writer_names_a_full_disk_and_a_round_goes_on_afterwards(results, bubblewrap):
    plan = plan_of(results, {"compute.checkpoint_seconds": 0}, rounds=1, only_arms="grpo")
    entry = plan.entry(*keys(plan, "train_round"))
    disk, kept = entry.folder.parent, results / "kept"
    disk.mkdir()
    small = ["bwrap", "--dev-bind", "/", "/", "--size", 2 << 20, "--tmpfs", disk]
    script = [sys.executable, "-c", SCRIPT, disk, entry.folder, kept, plan.freeze(), entry.key]
    output = call([*small, *script], ROOT, succeeds=False)
    assert output.count("said: no room to write") == 5, output
    assert "no room to write" in output.splitlines()[-1] and "Traceback" not in output
    assert output.count("(No space left on device)") == 6

    kept.rename(entry.folder)
    run(plan)
    assert "resuming after step 2" in entry.log.read_text()
    resumed = digests(plan, "train_round")
    run(plan, rerun=[entry.key])
    assert digests(plan, "train_round") == resumed
