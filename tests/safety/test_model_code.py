"""A model's folder runs no code unless the study allows it."""

import ast
import json
import shutil

import pytest
import torch
from transformers import dynamic_module_utils

from cotrain.commands.cast import cast_of_model
from cotrain.commands.generate import generate_file
from cotrain.config.data import Columns
from cotrain.config.policy import Lora
from cotrain.core.weights import Weights
from cotrain.doctor.sizes import Sizes
from cotrain.engines.models import ModelLoader, count_parameters, load_renderer
from cotrain.errors import UserError
from cotrain.retrieval.encoder import Encoder
from studies import ROOT, keys, plan_of, run

SETTING = r"compute\.trust_remote_code"
CODE = """
from pathlib import Path
from transformers import LlamaConfig, LlamaForCausalLM, LlamaModel, PreTrainedTokenizerFast

Path({marker!r}).touch()

class OwnConfig(LlamaConfig):
    model_type = {model_type!r}

class OwnModel(LlamaModel):
    config_class = OwnConfig

class OwnForCausalLM(LlamaForCausalLM):
    config_class = OwnConfig

class OwnTokenizer(PreTrainedTokenizerFast):
    pass
"""
CLASSES = {
    "AutoConfig": "own.OwnConfig",
    "AutoModel": "own.OwnModel",
    "AutoModelForCausalLM": "own.OwnForCausalLM",
}


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.fixture
def marker(tmp_path):
    return tmp_path / "it ran"


@pytest.fixture
def own(tmp_path, model_folder, marker, monkeypatch):
    """Its type is new in each test, since transformers remembers the classes that it has run."""
    monkeypatch.setattr(dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.setattr("builtins.input", lambda *_: "y")  # transformers would ask
    folder = shutil.copytree(model_folder, tmp_path / "own")
    (folder / "own.py").write_text(CODE.format(marker=str(marker), model_type=tmp_path.name))
    edit(folder / "config.json", model_type=tmp_path.name, auto_map=CLASSES)
    tokenizer = {"AutoTokenizer": [None, "own.OwnTokenizer"]}
    edit(folder / "tokenizer_config.json", tokenizer_class="OwnTokenizer", auto_map=tokenizer)
    return folder


def study_of(folder, trusted):
    questions = folder.parent / "sums.csv"
    questions.write_text("question,answer\n" + "".join(f"{n} + 0,{n}\n" for n in range(20)))
    changes = {
        "policy": {"model": str(folder), "sft": None},
        "train.steps_per_round": 1,
        "compute.trust_remote_code": trusted,
    }
    data = {"source": str(questions)}
    return plan_of(folder.parent / "results", changes, data=data, rounds=1, only_arms="grpo")


def test_every_way_to_a_model_refuses_and_names_the_setting(own, marker, tmp_path):
    weights, plan = Weights(str(own)), study_of(own, trusted=False)
    cast = cast_of_model(str(own), chat=False, seed=0)
    for attempt in (
        lambda: run(plan),
        lambda: Sizes(plan).model(plan.snapshots[0].policies["shared"]),
        lambda: generate_file(tmp_path / "sums.csv", tmp_path / "a.csv", cast, Columns(), 0, False),
        lambda: ModelLoader().trainable(weights, None, seed=0),
        lambda: count_parameters(weights),
        lambda: load_renderer(weights),
        lambda: Encoder(weights),
    ):
        with pytest.raises(UserError, match=SETTING):
            attempt()
    assert not marker.exists()


def test_a_study_that_opts_in_trains_and_evaluates_the_model(own, marker):
    plan = study_of(own, trusted=True)
    start = plan.snapshots[0].policies["shared"]
    assert Sizes(plan).model(start).width == Encoder(plan.weights(start)).dimension == 32
    run(plan, through="generate")
    assert marker.exists()
    assert keys(plan, "generate_turns") == keys(study_of(own, trusted=False), "generate_turns")


@pytest.mark.parametrize("trusted", [False, True])
def test_code_that_transformers_can_do_without_never_runs(own, model_folder, marker, trusted):
    shutil.copy(model_folder / "tokenizer_config.json", own)
    edit(own / "config.json", model_type="llama")
    (own / "custom_generate").mkdir()
    shutil.copy(own / "own.py", own / "custom_generate" / "generate.py")
    ModelLoader().frozen(Weights(str(own), trust_remote_code=trusted))
    assert not marker.exists()


@pytest.mark.parametrize("adapter", [False, True])
def test_pickled_weights_run_no_code(tmp_path, model_folder, marker, adapter):
    class Touch:
        def __reduce__(self):
            return open, (str(marker), "w")

    folder = tmp_path / "pickled"
    start = Weights(str(model_folder))
    ModelLoader().trainable(start, Lora() if adapter else None, seed=0).save(folder)
    next(folder.glob("*.safetensors")).unlink()
    torch.save({"x": Touch()}, folder / ("adapter_model.bin" if adapter else "pytorch_model.bin"))
    weights = Weights(start.base, str(folder)) if adapter else Weights(str(folder))
    with pytest.raises(UserError, match="pickled weights"):
        ModelLoader().frozen(weights)
    assert not marker.exists()


def test_no_loader_is_left_to_ask_or_to_its_default():
    """This covers vLLM too, which is seldom installed."""
    calls = [
        (ast.unparse(node.func), {keyword.arg for keyword in node.keywords})
        for file in (ROOT / "workflow").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Call)
    ]
    loaders = {
        name
        for name, keywords in calls
        if name == "LLM" or name.endswith((".from_pretrained", ".from_config", "torch.load"))
        if "trust_remote_code" not in keywords
    }
    assert loaders == {"GenerationConfig.from_pretrained", "PeftModel.from_pretrained"}  # no code
