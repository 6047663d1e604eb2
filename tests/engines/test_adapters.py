"""Users' adapters, against the peft model that was saved."""

import json
from types import SimpleNamespace

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from adapters import BOTH, KINDS, logits, save_adapter, save_base
from cotrain.config.policy import Lora, Optimizer
from cotrain.config.training import Compute, Train
from cotrain.core.examples import Example
from cotrain.core.roles import Prompt
from cotrain.core.weights import Weights, adapter_settings
from cotrain.engines import devices
from cotrain.engines.learning.learner import Learner
from cotrain.engines.learning.scorers import scorer_of
from cotrain.engines.learning.supervised import Recipe, fine_tune
from cotrain.engines.models import ModelLoader, load_renderer
from cotrain.errors import UserError
from cotrain.process_group import ALONE
from scripted import turn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
LORA = Lora(rank=2, alpha=4)
every_kind = pytest.mark.parametrize(
    ("kind", "tied"),
    [(kind, True) for kind in KINDS]
    + [(kind, False) for kind in KINDS if kind.endswith(("head", "frozen", "trainable"))],
)


@pytest.fixture
def make(tmp_path):
    def adapter(settings=(), adds_tokens=False, tied=True, stored=torch.float32, **saving):
        base, folder = save_base(tmp_path / "base", tied, stored), tmp_path / "adapter"
        model = save_adapter(base, folder, settings, adds_tokens, **saving)
        return Weights(str(base), str(folder)), model

    return adapter


def assert_same(found, expected):
    torch.testing.assert_close(logits(found), logits(expected), atol=2e-5, rtol=0)


def learner_of(policy, rate=0.01):
    return Learner(policy, None, Optimizer(learning_rate=rate), Train(), Compute())


def learn(learner):
    last = learner.policy.model.config.vocab_size - 1
    learner.learn({"a": {turn([last, 7, 5], prompt=[last, 6]): [1.0] * 3}})


@every_kind
def test_an_export_computes_what_the_adapter_does(make, tmp_path, kind, tied):
    weights, original = make(*KINDS[kind], tied)
    merged = ModelLoader().trainable(weights, None, 0)
    merged.save(tmp_path / "export")
    exported = AutoModelForCausalLM.from_pretrained(tmp_path / "export")
    assert_same(merged.model, original)
    assert_same(exported, original)
    assert len(AutoTokenizer.from_pretrained(tmp_path / "export")) == original.config.vocab_size
    differ = kind.startswith(("on the", "saved")) or kind.endswith(("saved", "adapted"))
    for model in (merged.model, exported):
        is_tied = model.lm_head.weight is model.model.embed_tokens.weight
        assert is_tied == model.config.tie_word_embeddings == (tied and not differ)


@every_kind
def test_an_adapter_loads_trains_saves_and_resumes(make, tmp_path, kind, tied):
    weights, original = make(*KINDS[kind], tied)
    loader = ModelLoader()
    neighbour = loader.frozen(Weights(weights.base))
    policy, reference = loader.trainable(weights, LORA, 0), loader.reference(weights, LORA)
    assert_same(policy.model, original)
    learner = learner_of(policy)
    learn(learner)
    assert not logits(policy.model).allclose(logits(original), atol=1e-3)
    assert_same(reference.model, original)
    assert_same(neighbour.model, AutoModelForCausalLM.from_pretrained(weights.base))

    policy.save(tmp_path / "tuned")
    learner.save(tmp_path / "state", with_weights=False)
    assert_same(AutoPeftModelForCausalLM.from_pretrained(tmp_path / "tuned"), policy.model)
    tuned = Weights(weights.base, str(tmp_path / "tuned"))
    resumed = learner_of(ModelLoader().trainable(tuned, LORA, 0))
    resumed.restore(tmp_path / "state", 1, with_weights=False)
    learn(learner)
    learn(resumed)
    assert_same(resumed.policy.model, policy.model)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.endswith(("saved", "trainable"))])
def test_sft_takes_the_plain_loss_and_trains_added_tokens(make, tmp_path, kind):
    weights, original = make(*KINDS[kind])
    policy, ids = ModelLoader(compact=False).trainable(weights, LORA, 0), [5, 15, 16, 7]
    before = {name: weight.clone() for name, weight in policy.trainable().items()}
    job, recipe = (
        SimpleNamespace(compute=Compute(), world=ALONE),
        Recipe(1, 1, 0.01, 0, "constant", 0),
    )
    _, (logged,) = fine_tune(policy, [Example(ids, ids)], recipe, job, tmp_path)
    loss = original(torch.tensor([ids]), labels=torch.tensor([ids])).loss
    assert logged["loss"] == pytest.approx(loss.item(), abs=1e-4)
    loss.backward()
    for name, weight in policy.trainable().items():  # Adam's first step has the gradient's sign
        gradient = original.get_parameter(name).grad
        clear = gradient.abs() > 1e-4
        assert clear.any() and (before[name] - weight).sign()[clear].equal(gradient.sign()[clear])


def test_sft_refuses_lora_on_the_head(make, tmp_path):
    policy = ModelLoader().trainable(make(*KINDS["on the head"])[0], LORA, 0)
    with pytest.raises(UserError, match="output layer"):
        fine_tune(policy, [], Recipe(1, 1, 0.01, 0, "constant", 0), None, tmp_path)


def test_in_bf16_saved_modules_keep_small_updates_and_equal_their_reference(make, monkeypatch):
    weights, original = make({"modules_to_save": BOTH}, True, stored=torch.bfloat16)
    monkeypatch.setattr(devices, "uses_bf16", lambda: True)
    loader = ModelLoader()
    policy, reference = loader.trainable(weights, LORA, 0), loader.reference(weights, LORA)
    completions = [turn([16, 7, 5], prompt=[15, 6]).completion]
    assert scorer_of(policy.model)(completions, 1).equal(scorer_of(reference.model)(completions, 1))
    learn(learner_of(policy, rate=1e-5))
    before = dict(original.named_parameters())
    for name, weight in policy.trainable().items():
        assert (weight - before[name]).abs().max().item() == pytest.approx(1e-5, rel=0.05)


def test_an_adapters_template_and_stop_tokens_outlast_tuning_and_merging(make, tmp_path):
    weights, _ = make({"modules_to_save": BOTH}, True)
    tokenizer = AutoTokenizer.from_pretrained(weights.adapter)
    tokenizer.chat_template = "user {{ messages[0].content }} <tool> bot"
    tokenizer.eos_token = "<done>"
    tokenizer.save_pretrained(weights.adapter)
    GenerationConfig(eos_token_id=[3]).save_pretrained(weights.adapter)
    ModelLoader().trainable(weights, LORA, 0).save(tmp_path / "tuned")
    tuned = Weights(weights.base, str(tmp_path / "tuned"))
    ModelLoader().trainable(tuned, None, 0).save(tmp_path / "merged")
    for stage in (weights, tuned, Weights(str(tmp_path / "merged"))):
        for renderer in (load_renderer(stage), ModelLoader().frozen(stage).renderer):
            assert renderer.encode(Prompt("0", chat=True)) == [3, 5, 15, 4]
            assert renderer.stop_ids == {1, 3, 16}
    assert set(GenerationConfig.from_pretrained(tmp_path / "merged").eos_token_id) == {1, 3, 16}


def test_an_adapter_without_a_tokenizer_takes_its_bases(make, tmp_path):
    weights, _ = make()
    for file in (tmp_path / "adapter").glob("tokenizer*"):
        file.unlink()
    template = tmp_path / "adapter" / "chat_template.jinja"
    template.write_text("bot {{ messages[0].content }}")
    assert load_renderer(weights).encode(Prompt("0", chat=True)) == [4, 5]
    template.unlink()
    assert load_renderer(weights).encode(Prompt("0", chat=True)) == [5]


def test_trainable_tokens_need_no_saved_embeddings(make):
    weights, original = make(*KINDS["new tokens, trainable"], save_embedding_layers=False)
    assert_same(ModelLoader().frozen(weights).model, original)


def test_added_tokens_without_embeddings_are_refused(make):
    weights, _ = make(adds_tokens=True, save_embedding_layers=False)
    with pytest.raises(UserError, match=r"has 17 tokens, such as <done>.* embeddings for 15"):
        ModelLoader().frozen(weights)


def test_an_added_padding_token_needs_no_embedding(make):
    weights, original = make()
    tokenizer = AutoTokenizer.from_pretrained(weights.adapter)
    tokenizer.add_special_tokens({"pad_token": "[PAD]"})
    tokenizer.save_pretrained(weights.adapter)
    assert_same(ModelLoader().frozen(weights).model, original)


def test_an_adapter_of_another_shape_is_named(make, tmp_path):
    weights, _ = make()
    file = tmp_path / "adapter" / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"r": 3}))
    with pytest.raises(UserError, match=r"does not fit .*q_proj"):
        ModelLoader().frozen(weights)


@pytest.mark.parametrize("name", ["models/base", "../../models/base"])
def test_a_relative_base_is_found_from_the_adapter(tmp_path, monkeypatch, name):
    project, elsewhere = tmp_path / "project", tmp_path / "a" / "b" / "c"
    adapter = project / "runs" / "best"
    for folder in (adapter, project / "models" / "base", elsewhere):
        folder.mkdir(parents=True)
    (project / "models" / "base" / "config.json").touch()
    (adapter / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": name}))
    monkeypatch.chdir(elsewhere)
    assert adapter_settings(adapter)["base_model_name_or_path"] == str(project / "models" / "base")
    (elsewhere / name).mkdir(parents=True)
    (elsewhere / name / "config.json").touch()
    assert adapter_settings(adapter)["base_model_name_or_path"] == name  # as peft would take it
