import pytest
import torch

from cotrain.engines import cpu


@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("block", [70_000, 1 << 20])
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("onednn", [True, False])
def test_values_and_gradients_equal_the_plain_layers(monkeypatch, stored, block, bias, onednn):
    monkeypatch.setattr(cpu, "PREFERS_ONEDNN", onednn)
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
