import pytest
import torch

from cotrain.engines.cpu import OneDnnLinear, use_onednn


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize("bias", [True, False])
def test_values_and_gradients_equal_the_plain_layers(frozen, bias):
    found = []
    for fast in (False, True):
        torch.manual_seed(0)
        layer = torch.nn.Linear(256, 320, bias).requires_grad_(not frozen)
        if fast:
            use_onednn(layer)
            assert isinstance(layer, OneDnnLinear)
        x = torch.randn(3, 7, 256, requires_grad=True)
        y = layer(x[:, 2:])
        (y.transpose(0, 1) * torch.randn(5, 3, 320)).sum().backward()
        found.append((y, x.grad, [parameter.grad for parameter in layer.parameters()]))
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-5)
