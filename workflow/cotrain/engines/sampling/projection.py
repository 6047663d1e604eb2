"""Linear layers with one input, and their adapters, as a single call."""

from typing import Any

import torch

from cotrain.engines.cpu import blocks, linear
from cotrain.engines.sampling import kernel

FEW_ROWS = 64


class Projection:
    """It holds a copy of the adapters as they are now, and no copy of the weights."""

    def __init__(self, *layers: Any) -> None:
        self._weights = [layer.weight.detach() for layer in layers]
        self._blocks = [block for weight in self._weights for block in blocks(weight)]
        self._heights = [len(block) for block in self._blocks]
        self._has_kernel = all(map(kernel.fits, self._weights))
        biases = [layer.bias for layer in layers]
        self._bias = None if biases[0] is None else torch.cat(biases)
        downs, ups = zip(*map(_adapter, layers), strict=True)
        self._down, self._up = torch.cat(downs).T, torch.block_diag(*ups).T

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        if len(x) > FEW_ROWS:
            output = torch.cat([linear(x, weight) for weight in self._weights], 1)
        elif self._has_kernel:
            output = kernel.multiply(x, self._weights)
        else:  # a product repacks its right-hand matrix, so let that be the small one
            output, columns = x.new_empty(sum(self._heights), len(x)), x.T
            for block, rows in zip(self._blocks, output.split(self._heights), strict=True):
                torch.mm(block.float(), columns, out=rows)
            output = output.T
        if len(self._up):
            output.addmm_(x @ self._down, self._up)
        return output if self._bias is None else output.add_(self._bias)


def _adapter(layer: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """Return a layer's two LoRA matrices, of rank 0 if it has none."""
    if not hasattr(layer, "lora_A"):
        return torch.empty(0, layer.in_features), torch.empty(layer.out_features, 0)
    (name,) = layer.active_adapters
    return layer.lora_A[name].weight, layer.lora_B[name].weight * layer.scaling[name]
