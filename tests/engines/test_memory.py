"""What loading and logits take."""

import psutil
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoConfig

from adapters import save_base
from cotrain.config.training import Compute
from cotrain.core.weights import Weights
from cotrain.engines import devices
from cotrain.engines.learning import head
from cotrain.engines.learning.zero import exact_weights
from cotrain.engines.models import ModelLoader
from peaks import peak_bytes


def is_mapped(tensor, file):
    regions = (
        m.addr.split("-") for m in psutil.Process().memory_maps(False) if m.path == str(file)
    )
    return any(int(start, 16) <= tensor.data_ptr() < int(end, 16) for start, end in regions)


@pytest.mark.parametrize("stored", [torch.bfloat16, torch.float32])
def test_under_zero_a_model_and_its_reference_load_without_a_copy(tmp_path, monkeypatch, stored):
    monkeypatch.setattr(devices, "uses_bf16", lambda: True)
    file = save_base(tmp_path, stored=stored) / "model.safetensors"
    config = AutoConfig.from_pretrained(tmp_path)
    config.dtype = torch.bfloat16  # which must not round tensors that are float32
    config.save_pretrained(tmp_path)
    loader, weights = ModelLoader("zero3"), Weights(str(tmp_path))
    policy, reference = loader.trainable(weights, None, 0), loader.reference(weights, None)
    for model in (policy.model, reference.model):
        assert all(is_mapped(parameter, file) for parameter in model.parameters())
    expected = load_file(file) if stored == torch.float32 else {}
    torch.testing.assert_close(exact_weights(policy.trainable()), expected, atol=0, rtol=0)


def test_a_models_own_logits_need_only_their_gradient_beside_them():
    tokens, vocabulary = 8192, 152_064
    logits = torch.empty(tokens, vocabulary, dtype=torch.bfloat16, device="meta").requires_grad_()
    rows = torch.empty(tokens, dtype=torch.long, device="meta")
    peak = peak_bytes(lambda: head.from_logits(logits, rows, rows, 0.7).sum().backward())
    assert 2 * tokens * vocabulary < peak < (2 * tokens + 20 * head.CHUNK) * vocabulary
    entropies = peak_bytes(lambda: head.from_logits(logits.detach(), rows, None, 0.7))
    assert entropies < 20 * head.CHUNK * vocabulary


def test_a_pass_that_holds_all_logits_shrinks_with_the_vocabulary():
    sizes = [Compute().tokens_per_pass(True, vocabulary) for vocabulary in (0, 50_257, 262_144)]
    assert sizes == [8192, 8192, 2048]
    assert Compute(micro_batch_tokens=5000).tokens_per_pass(True, 262_144) == 5000
