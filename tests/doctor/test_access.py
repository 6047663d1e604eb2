import json
import shutil

import pytest
from huggingface_hub import constants

from cotrain.doctor.access import check_models, check_teachers
from cotrain.doctor.sizes import Sizes
from cotrain.store.hub import pinned_commit
from studies import plan_of


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    return tmp_path / "hub"


@pytest.fixture
def snapshot(cache, monkeypatch, llama_8b):
    """Offline, with the config of owner/name in the cache."""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository = cache / "models--owner--name"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text("a" * 40)
    return shutil.copytree(llama_8b, repository / "snapshots" / ("a" * 40))


def finding_for(model, results):
    (finding,) = check_models(plan_of(results, {"policy.model": str(model)}))
    return finding


def test_offline_a_model_must_be_cached_whole(snapshot, tmp_path):
    assert "cotrain fetch" in finding_for("owner/other", tmp_path).fix
    index = json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})
    for lacking, file in [
        ("the weights", "model.safetensors.index.json"),
        ("1.safetensors", "1.safetensors"),
        ("2.safetensors", "2.safetensors"),
        ("the tokenizer", "tokenizer.json"),
    ]:
        finding = finding_for("owner/name", tmp_path)
        assert finding.level == "problem" and f"lacks {lacking}" in finding.text
        (snapshot / file).write_text(index)
    assert finding_for("owner/name", tmp_path).level == "ok"
    assert not (tmp_path / "store" / "hub").exists()


def test_the_commit_that_the_store_pinned_is_the_one_checked(snapshot, tmp_path):
    for file in ("model.safetensors", "tokenizer.json"):
        (snapshot / file).touch()
    pinned_commit(tmp_path / "store", "owner/name", None)
    (snapshot.parents[1] / "refs" / "main").write_text("b" * 40)
    assert finding_for("owner/name", tmp_path).level == "ok"
    assert finding_for("owner/name", tmp_path / "elsewhere").level == "problem"


def test_a_folder_needs_its_weights(tmp_path, llama_8b, model_folder):
    assert "lacks the weights" in finding_for(llama_8b, tmp_path).text
    assert finding_for(model_folder, tmp_path).level == "ok"


def test_a_teachers_key_is_looked_for_and_never_shown(tmp_path, monkeypatch):
    teacher = {"model": "m", "url": "http://127.0.0.1:1/v1", "api_key_env": "TEACHER_KEY"}
    plan = plan_of(tmp_path, {"policy.sft.critiques.teacher": teacher})
    monkeypatch.delenv("TEACHER_KEY", raising=False)
    (unset,) = check_teachers(plan, plan.jobs)
    assert unset.level == "problem" and "export TEACHER_KEY" in unset.fix
    assert not list(check_teachers(plan, pending=[]))
    monkeypatch.setenv("TEACHER_KEY", "hush")
    (found,) = check_teachers(plan, plan.jobs)
    assert found.level == "ok" and "hush" not in str(found)


@pytest.mark.slow
def test_a_hub_model_is_checked_and_sized_without_its_weights(cache, tmp_path):
    plan = plan_of(tmp_path, {"policy.model": "HuggingFaceTB/SmolLM2-135M-Instruct"})
    (finding,) = check_models(plan)
    assert finding.level == "warning" and "cotrain fetch" in finding.fix
    assert Sizes(plan).model(plan.snapshots[-1].policies["shared"]).parameters == 134_515_008
    assert [path.name for path in cache.glob("*/snapshots/*/*")] == ["config.json"]
