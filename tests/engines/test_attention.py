"""FlashAttention needs a GPU. Elsewhere, a plain version of it checks what we pass and accept."""

import pytest
import torch

from adapters import save_base
from cotrain.core.turns import Completion
from cotrain.core.weights import Weights
from cotrain.engines import attention, devices
from cotrain.engines.learning.recompute import recompute_activations
from cotrain.engines.learning.scorers import PackedScorer
from cotrain.engines.models import ModelLoader
from cotrain.engines.packing import Pack
from peaks import peak_bytes


@pytest.fixture(autouse=True)
def _fresh_trials():
    attention.varlen_agrees.cache_clear()
    yield
    attention.varlen_agrees.cache_clear()


def plain_varlen(top_left=False, further=0):
    def kernel(q, k, v, q_bounds, k_bounds, longest_q, longest_k, window_size, **_):
        own, seen = q_bounds.diff().tolist(), k_bounds.diff().tolist()
        assert (max(own), max(seen), q_bounds.dtype) == (longest_q, longest_k, torch.int32)
        keys, values = (t.float().repeat_interleave(q.shape[1] // t.shape[1], 1) for t in (k, v))
        outputs = []
        for rows, key, value in zip(
            q.split(own), keys.split(seen), values.split(seen), strict=True
        ):
            diagonal = 0 if top_left else len(key) - len(rows)
            allowed = torch.ones(len(rows), len(key)).tril(diagonal + window_size[1])
            if window_size[0] >= 0:
                allowed = allowed.triu(diagonal - window_size[0] - further)
            scores = torch.einsum("qhw,khw->hqk", rows.float(), key) / q.shape[2] ** 0.5
            shares = (scores + allowed.log()).softmax(-1).to(q.dtype).float()
            outputs.append(torch.einsum("hqk,khw->qhw", shares, value))
        return torch.cat(outputs).to(q.dtype)

    return kernel


def wrong_backward(*given, **options):
    wrong = plain_varlen(top_left=True)(*given, **options)
    return plain_varlen()(*given, **options).detach() + (wrong - wrong.detach())


def absent(*given, **options):
    raise RuntimeError("not built for this GPU")


@pytest.mark.parametrize("shape", [(4, 2, 8), (28, 4, 128), (1, 1, 16)])
def test_a_kernel_that_aligns_the_last_query_and_key_is_accepted(monkeypatch, shape):
    monkeypatch.setattr(attention, "varlen_attn", plain_varlen())
    state = torch.get_rng_state()
    with torch.no_grad():
        assert attention.varlen_agrees(*shape)
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize(
    "kernel", [plain_varlen(top_left=True), plain_varlen(further=1), wrong_backward, absent]
)
def test_any_other_kernel_gives_way_to_masks(monkeypatch, kernel):
    monkeypatch.setattr(attention, "varlen_attn", kernel)
    monkeypatch.setattr(attention, "on_gpu", lambda: True)
    monkeypatch.setattr(devices, "uses_bf16", lambda: True)
    assert attention.kernel_for(4, 2, 8) is attention.attend


def test_a_scorer_with_the_accepted_kernel_builds_no_mask(tmp_path, monkeypatch):
    weights = Weights(str(save_base(tmp_path)))
    completions = [Completion("", "stop", [5, 6, 7], own) for own in ([8, 9, 10, 11], [12, 13])]

    def gradient():
        policy = ModelLoader().trainable(weights, None, 0)
        recompute_activations(policy.model)
        PackedScorer(policy.model)(completions, 1.0).sum().backward()
        return torch.cat([p.grad.flatten() for p in policy.trainable().values()])

    expected = gradient()
    monkeypatch.setattr(attention, "varlen_attn", plain_varlen())
    monkeypatch.setattr(attention, "on_gpu", lambda: True)
    monkeypatch.setattr(attention, "working_dtype", lambda: torch.bfloat16)
    assert attention.varlen_agrees(1, 1, 32)
    monkeypatch.delattr(Pack, "blocks")
    torch.testing.assert_close(gradient(), expected, atol=1e-4, rtol=1e-4)


def test_torchs_own_kernel_takes_our_arguments_and_keeps_no_square_matrix():
    pack = Pack([([1] * 1000, [2] * 30_000)], torch.device("meta"))
    shapes = [(31_000, heads, 128) for heads in (32, 8, 8)]
    inputs = [torch.empty(s, dtype=torch.bfloat16, device="meta").requires_grad_() for s in shapes]
    peak = peak_bytes(lambda: attention.attend_varlen(*inputs, pack, None).sum().backward())
    assert all(tensor.grad.shape == tensor.shape for tensor in inputs)
    assert peak < 31_000**2


def test_a_mask_takes_one_byte_a_pair():
    block = Pack([([1] * 100, [2] * 8000)], torch.device("meta")).blocks[-1]
    assert peak_bytes(lambda: block.mask(None)) == pytest.approx(8000 * 8100, rel=0.01)


@pytest.mark.gpu
@pytest.mark.skipif(not devices.uses_bf16(), reason="needs a GPU with bf16; see make test-gpu")
@pytest.mark.parametrize("shape", [(4, 2, 8), (9, 3, 64), (28, 4, 128)])
def test_flash_attention_passes_its_trial_on_this_gpu(shape):
    assert attention.kernel_for(*shape) is attention.attend_varlen
