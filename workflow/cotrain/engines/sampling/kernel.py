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

COLUMNS = 16  # as in kernel.c
WIDEST = 1 << 15  # its rows lie on the stack

log = logging.getLogger(__name__)


def fits(weight: torch.Tensor) -> bool:
    plain = weight.dtype == torch.bfloat16 and weight.is_contiguous()
    return plain and weight.shape[1] <= WIDEST and _compiled() is not None


def multiply(x: torch.Tensor, weights: Sequence[torch.Tensor]) -> torch.Tensor:
    """x @ cat(weights).T, for weights that `fit`."""
    rows, width = x.shape
    batch = rows + -rows % COLUMNS
    columns = torch.zeros(width, batch, dtype=torch.float32)
    columns[:, :rows] = x.T
    output = columns.new_empty(sum(map(len, weights)), batch)
    address, threads = output.data_ptr(), torch.get_num_threads()
    for weight in weights:
        assert weight.shape[1] == width
        _compiled()(weight.data_ptr(), columns.data_ptr(), address, *weight.shape, batch, threads)
        address += len(weight) * batch * output.itemsize
    return output[:, :rows].T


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
    function.argtypes = [*[ctypes.c_void_p] * 3, *[ctypes.c_long] * 3, ctypes.c_int]
    function.restype = None
    return function
