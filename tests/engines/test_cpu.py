import shutil

import pytest
import torch

from cotrain.engines import cpu
from cotrain.engines.sampling import kernel
from cotrain.engines.sampling.projection import Projection


@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("block", [70_000, 1 << 20])
@pytest.mark.parametrize("bias", [True, False])
def test_values_and_gradients_equal_the_plain_layers(monkeypatch, stored, block, bias):
    monkeypatch.setattr(cpu, "BLOCK_WEIGHTS", block)
    found = []
    for fast in (False, True):
        torch.manual_seed(0)
        layer = torch.nn.Linear(256, 320, bias, dtype=stored).requires_grad_(False)
        if fast:
            cpu.compute_in_float32(layer)
            assert layer.weight.dtype == stored
        x = torch.randn(3, 7, 256, requires_grad=True)
        y = (layer if fast else layer.float())(x[:, 2:])
        (y.transpose(0, 1) * torch.randn(5, 3, 320)).sum().backward()
        found.append((y, x.grad))
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("compiler", ["cc", "no-such-compiler"])
@pytest.mark.parametrize("rows", [1, 15, 16, 17, 64, 65])
def test_a_projection_is_its_layers_side_by_side_with_or_without_the_kernel(
    monkeypatch, compiler, rows
):
    monkeypatch.setenv("CC", compiler)
    kernel._compiled.cache_clear()
    torch.manual_seed(0)
    layers = [torch.nn.Linear(37, height, False, dtype=torch.bfloat16) for height in (1, 12, 29)]
    x = torch.randn(rows, 37)
    found = Projection(*layers)(x)
    assert kernel.fits(layers[0].weight) == bool(shutil.which(compiler))
    kernel._compiled.cache_clear()
    expected = x.double() @ torch.cat([layer.weight for layer in layers]).double().T
    torch.testing.assert_close(found, expected.float(), atol=1e-5, rtol=0)
