"""A rule's script, rigged by variables. The launcher starts each rank from this file too."""

import os
import signal

from cotrain.runtime.context import Context
from cotrain.runtime.runner import main

if os.environ.get("RIG_BF16") and "RANK" in os.environ:  # a GPU's precision, on the CPU
    from transformers import training_args

    from cotrain.engines import devices

    devices.uses_bf16 = training_args.is_torch_bf16_gpu_available = lambda: True

saved = Context.checkpoint_saved


def save_and_die(context, position):
    saved(context, position)
    if context.world.leads and str(position) == os.environ.get("RIG_KILL_AT"):
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    Context.checkpoint_saved = save_and_die
    main(os.environ["RIG_RULE"])
