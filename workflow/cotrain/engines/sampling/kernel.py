"""Builds kernel.c, and describes tensors to it."""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import torch

GROUP = 16  # as in kernel.c
WIDEST = 1 << 15  # a matrix's rows lie on the stack
FLAGS = [
    "-O3", "-march=native", "-ffp-contract=fast", "-fno-trapping-math", "-fno-math-errno",
    "-fopenmp", "-shared", "-fPIC",
]  # fmt: skip


class Table:
    """A row of kernel.c's `Tensor`s. It keeps their memory alive."""

    def __init__(self, tensors: Iterable[torch.Tensor | None]) -> None:
        self._tensors = [None if own is None else own.detach().contiguous() for own in tensors]
        fields = [field for own in self._tensors for field in _describe(own)]
        self._as_parameter_ = (ctypes.c_long * len(fields))(*fields)


def _describe(tensor: torch.Tensor | None) -> tuple[int, ...]:
    if tensor is None:
        return 0, 0, 0, 0
    return tensor.data_ptr(), *(1, *tensor.shape)[-2:], tensor.dtype == torch.bfloat16


@cache
def compiled() -> Any:
    """Return `decode`, if there is a compiler. Nothing is kept, since nodes' processors differ."""
    source = Path(__file__).with_suffix(".c")
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/kernel.so"
        try:
            command = [os.environ.get("CC", "cc"), *FLAGS, str(source), "-o", library]
            subprocess.run(command, check=True, capture_output=True)
            decode = ctypes.CDLL(library).decode
        except (OSError, subprocess.CalledProcessError):
            return None
    decode.argtypes = [*[ctypes.c_void_p] * 2, ctypes.c_long, ctypes.c_float, ctypes.c_int]
    decode.restype = None
    return decode
