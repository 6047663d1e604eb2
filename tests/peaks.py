"""Measure tensors' memory on any device, including `meta`, where they take none."""

import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class _Tally(TorchDispatchMode):
    held = peak = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        given, made = (_storages(value) for value in ((args, kwargs), result))
        for key in made.keys() - given.keys():
            self._add(made[key].nbytes())
            weakref.finalize(made[key], self._add, -made[key].nbytes())
        return result

    def _add(self, size):
        self.held += size
        self.peak = max(self.peak, self.held)


def _storages(value):
    found = (leaf.untyped_storage() for leaf in tree_leaves(value) if torch.is_tensor(leaf))
    return {id(storage): storage for storage in found}


def peak_bytes(work):
    """The most that the tensors which `work` creates hold at one time."""
    with _Tally() as tally:
        work()
    return tally.peak
