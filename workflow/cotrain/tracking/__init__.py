"""TensorBoard and Weights & Biases, fed from the store by a process beside Snakemake.

Jobs know nothing of this. They need no network, and no fault of a tracker can stop one.
"""

import atexit
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from cotrain.errors import missing_extra
from cotrain.pipeline.plan import Plan


def track(plan: Plan, frozen: Path) -> None:
    """Start the follower, which ends with this process, since it then finds its input closed."""
    wanted = [name for name, setting in plan.tracking if setting]
    for name in wanted:
        if not find_spec(name):
            raise missing_extra(f"tracking.{name}", name)
    if wanted:
        command = [sys.executable, "-P", "-m", "cotrain.tracking.follower", str(frozen)]
        # In a session of its own, so that it still sends the last points after Ctrl-C.
        follower = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        atexit.register(follower.communicate)
