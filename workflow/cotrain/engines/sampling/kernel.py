"""Builds and calls kernel.c. Without a C compiler, sampling uses torch's products."""

import ctypes
import logging
import os
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch

GROUP = 16  # as in kernel.c
WIDEST = 1 << 15  # its rows lie on the stack

log = logging.getLogger(__name__)


def fits(weight: torch.Tensor) -> bool:
    plain = weight.dtype == torch.bfloat16 and weight.is_contiguous()
    return plain and weight.shape[1] <= WIDEST and _compiled() is not None


def multiply(x: torch.Tensor, weights: Sequence[torch.Tensor]) -> torch.Tensor:
    """Compute x @ cat(weights).T, for weights that `fit`."""
    (batch, width), x = x.shape, x.contiguous()
    assert x.dtype == torch.float32 and all(weight.shape[1] == width for weight in weights)
    heights = [weight.shape[0] for weight in weights]
    output, scratch = x.new_empty(batch, sum(heights)), x.new_empty(batch + -batch % GROUP, width)
    target, threads = output.data_ptr(), torch.get_num_threads()
    for weight, height in zip(weights, heights, strict=True):
        addresses = x.data_ptr(), weight.data_ptr(), target, scratch.data_ptr()
        _compiled()(*addresses, batch, height, width, sum(heights), threads)
        target += height * output.itemsize
    return output


@cache
def _compiled() -> Any:
    """Anew in each job, since a cluster's nodes differ in their processors."""
    source = Path(__file__).with_suffix(".c")
    flags = ["-O3", "-march=native", "-ffp-contract=fast", "-fopenmp", "-shared", "-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/kernel.so"
        try:
            command = [os.environ.get("CC", "cc"), *flags, str(source), "-o", library]
            subprocess.run(command, check=True, capture_output=True)
            function = ctypes.CDLL(library).multiply
        except (OSError, subprocess.CalledProcessError) as error:
            log.warning("sampling is slower without a C compiler that has OpenMP (%s)", error)
            return None
    function.argtypes = [*[ctypes.c_void_p] * 4, *[ctypes.c_long] * 4, ctypes.c_int]
    function.restype = None
    return function
