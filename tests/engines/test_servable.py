"""What vLLM is given, and what it is not. None of this needs vLLM."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from adapters import KINDS, save_adapter, save_base
from cotrain.config.policy import Lora
from cotrain.config.training import Compute
from cotrain.core.weights import Weights
from cotrain.engines.models import ModelLoader
from cotrain.engines.sampling import hosts, vllm
from cotrain.engines.sampling.servable import adapter_obstacle
from cotrain.errors import UserError
from cotrain.process_group import ALONE
from studies import plan_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
EMBEDDINGS = "its adapter changes the embeddings or the output layer"


@pytest.mark.parametrize(
    ("kind", "as_adapter", "merged"),
    [
        (KINDS["plain"], None, None),
        (({"use_rslora": True, "rank_pattern": {"q_proj": 3}}, False), None, None),
        (({"use_dora": True}, False), "its adapter sets use_dora", None),
        (KINDS["biases"], "its adapter sets bias", None),
        (KINDS["pissa"], "its adapter sets init_lora_weights", None),
        (KINDS["on the head"], EMBEDDINGS, "merging its adapter has changed tie_word_embeddings"),
        (KINDS["new tokens, frozen"], EMBEDDINGS, "merging its adapter has changed vocab_size"),
    ],
)
def test_only_plain_lora_is_served(tmp_path, kind, as_adapter, merged):
    base, loader = save_base(tmp_path / "base"), ModelLoader()
    save_adapter(base, tmp_path / "adapter", *kind)
    weights = Weights(str(base), str(tmp_path / "adapter"))
    assert adapter_obstacle(weights, None) == as_adapter
    assert adapter_obstacle(weights, loader.trainable(weights, Lora(), 0)) == as_adapter
    assert adapter_obstacle(weights, loader.trainable(weights, None, 0)) == merged


@pytest.mark.parametrize(("targets", "reason"), [("all-linear", None), (["lm_head"], EMBEDDINGS)])
def test_a_new_adapter_is_judged_alike_before_and_after_saving(tmp_path, targets, reason):
    weights = Weights(str(save_base(tmp_path / "base")))
    policy = ModelLoader().trainable(weights, Lora(targets=targets), 0)
    policy.save(tmp_path / "tuned")
    assert adapter_obstacle(weights, policy) == reason
    assert adapter_obstacle(Weights(weights.base, str(tmp_path / "tuned")), None) == reason


def test_options_change_no_key_and_cannot_change_the_model(tmp_path):
    given = {"enforce_eager": True, "max_num_seqs": 8, "attention_backend": "FLASH_ATTN"}
    plan = plan_of(tmp_path, {"compute.vllm.options": given})
    assert plan.compute.vllm.options == given
    assert plan.jobs.keys() == plan_of(tmp_path).jobs.keys()
    with pytest.raises(UserError, match="sets quantization itself"):
        plan_of(tmp_path, {"compute.vllm.options.quantization": "fp8"})


class RecordingLlm:
    """Stands in for vLLM, whose sleep needs CUDA, and tracks which weights are on the GPU."""

    def __init__(self, model, **options):
        self.allocator = os.environ.get("PYTORCH_ALLOC_CONF")
        self.weights, self.asleep, self.loads = model, set(), 0

    def sleep(self, level):
        self.asleep = {"weights", "kv_cache"}
        self.weights = self.weights if level == 1 else None

    def wake_up(self, tags):
        self.asleep -= set(tags)

    def collective_rpc(self, method, args):
        if method == "take_weights":
            assert "weights" not in self.asleep
            self.weights, self.loads = args[0], self.loads + 1

    def reset_prefix_cache(self):
        return True

    def generate(self, prompts, parameters, **options):
        assert not self.asleep
        return []


@pytest.fixture
def engine_of(monkeypatch):
    monkeypatch.setitem(sys.modules, "vllm", SimpleNamespace(LLM=RecordingLlm))
    monkeypatch.setattr(vllm, "on_gpu", lambda: True)
    placement = vllm.Placement(range(1), memory_share=0.4, sleeps=True)
    return lambda tuned: vllm.VllmEngine(Weights("base"), {"p": None}, [], placement, tuned)


def test_a_tuned_engine_drops_its_weights_and_wakes_with_the_latest(engine_of):
    engine = engine_of(True)
    llm = engine._llm
    for new, loads in (("first", 1), (None, 2), ("second", 3)):  # it idles in the second step
        if new:
            engine.load_weights(Path(latest := new))
        engine.sample("p", [])
        engine.sample("p", [])
        assert (llm.weights, llm.loads) == (latest, loads)
        engine.sleep()
        assert llm.weights is None


def test_a_frozen_engine_sleeps_with_its_weights_in_blocks_of_their_own_size(engine_of):
    engine = engine_of(False)
    engine.sleep()
    engine.sample("p", [])
    assert (engine._llm.weights, engine._llm.loads) == ("base", 0)
    assert engine._llm.allocator.startswith("pinned_max_cached_size_mb:")


def test_a_change_of_speaker_between_adapters_keeps_the_engine_and_its_cache(
    engine_of, monkeypatch
):
    started = []

    def start(handles, placement):
        started.append(engine := engine_of(False))
        engine._renderers = dict.fromkeys(handles)
        engine._llm.sleep = engine._llm.reset_prefix_cache = lambda **_: pytest.fail("it is lost")
        return engine

    monkeypatch.setattr(hosts, "_start_engine", start)
    handles = {name: hosts.PolicyHandle(Weights("base", adapter=name)) for name in "ab"}
    host = hosts.VllmHost(handles, Compute(), ALONE, learning=True)
    for name in "aba":
        host.sample(name, [])
    assert len(started) == 1
