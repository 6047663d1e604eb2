import json

import pandas as pd
import pytest

from cotrain.runtime import shards
from studies import Killed, digests, folders, keys, kill_after_checkpoint, plan_of, run


def test_test_files_and_further_sets_are_kept_apart_from_training(tmp_path):
    def file(name, numbers):
        (tmp_path / name).write_text("question,answer\n" + "".join(f"Q{n},{n}\n" for n in numbers))
        return str(tmp_path / name)

    data = {"source": file("a.csv", range(20)), "test_file": file("b.csv", range(15, 25))}
    changes = {
        "policy.model": "owner/name",
        "evaluation.datasets.c.source": file("c.csv", range(30)),
    }
    plan = plan_of(tmp_path, changes, data=data | {"validation_size": 3})
    run(plan, through="data")
    own, further = (
        json.loads((f / "counts.json").read_text()) for f in folders(plan, "prepare_data")
    )
    assert [own[name] for name in ("train", "validation", "test", "overlap_train_test")] == [
        12,
        3,
        10,
        5,
    ]
    assert (further["test"], further["overlap_train_test"]) == (18, 12)


def test_killed_generation_goes_on_from_its_last_shard(results, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_PROBLEMS", 5)
    plan = plan_of(results, {"evaluation.judged_samples": 1}, rounds=0, only_arms="selfplay")
    run(plan, through="generate")
    expected, first = digests(plan, "generate_turns"), keys(plan, "generate_turns")[0]
    kill_after_checkpoint(monkeypatch, 10)
    with pytest.raises(Killed):
        run(plan, through="generate", rerun=[first])
    run(plan, through="generate", rerun=[first])
    assert "resuming after problem 10 of 16" in plan.entry(first).log.read_text()
    assert digests(plan, "generate_turns") == expected

    responses = pd.read_parquet(plan.entry(first).folder / "responses.parquet")
    assert responses.kind.value_counts().to_dict() == {
        "greedy": 16,
        "sample": 32,
        "probe": 10,
        "planted": 4,
    }
    assert responses.groupby("kind").critique.count().to_dict() == {
        "greedy": 16,
        "sample": 16,
        "probe": 10,
        "planted": 4,
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "study",
    [
        {"rounds": 0, "arms": {"NA": {"method": "sft", "roles": {"evaluator": None}}}},
        {"rounds": 1, "seeds": [0, 1], "arms": {"1": {"method": "grpo"}, "2": {"method": "sft"}}},
    ],
    ids=["one arm without rounds", "seeds and numeric names"],
)
def test_the_report_renders_for_other_shapes_of_study(results, study):
    plan = plan_of(results, **study)
    run(plan, through="report")
    page = (plan.folder / "report" / "index.html").read_text()
    assert all(f"<h3>{arm}</h3>" in page for arm in study["arms"])
    assert ("2 seeds" if "seeds" in study else "one seed") in page
    assert "Warning:" not in page and "stderr" not in page
