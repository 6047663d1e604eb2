"""Ask NVIDIA's driver about this machine's GPUs, which torch may be unable to see."""

import os
import subprocess
from pathlib import Path

TIMEOUT_SECONDS = 30
DEVICE_FOLDER = Path("/dev")


def query_gpus(*fields: str) -> list[list[str]]:
    """Return these fields of nvidia-smi, one row a GPU. Under SLURM it may show only the job's."""
    query = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
    try:
        output = subprocess.run(
            query, capture_output=True, text=True, check=True, timeout=TIMEOUT_SECONDS
        ).stdout
    except (OSError, subprocess.SubprocessError):  # login nodes often have the command alone
        return []
    return [line.rsplit(", ", len(fields) - 1) for line in output.splitlines() if line.strip()]


def gpus_are_hidden() -> bool:
    """Return whether this process is told to use no GPU, as is a job with `gpu: 0`."""
    return os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def has_gpu() -> bool:
    """Return whether there is a GPU, even if the driver's tools are broken or missing."""
    return any(DEVICE_FOLDER.glob("nvidia[0-9]*")) or bool(query_gpus("name"))
