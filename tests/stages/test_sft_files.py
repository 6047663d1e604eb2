"""SFT on a file of ready-made rows."""

import json

from cotrain.core.examples import NO_LOSS
from cotrain.core.roles import Prompt
from cotrain.core.weights import Weights
from cotrain.data.parquet import read_problems
from cotrain.engines.models import load_renderer
from cotrain.store.atomic import read_json
from cotrain.training.ready_made import ready_made_examples
from studies import folders, keys, plan_of, run

CRITIQUE = "<evaluate> ok </evaluate> <verify> correct </verify>"


def test_a_role_learns_from_critiques_but_not_from_those_of_held_out_questions(results, tmp_path):
    (data,) = folders(plan_of(results), "prepare_data")
    train, test = (read_problems(data / f"{split}.parquet") for split in ("train", "test"))
    rows = [{"prompt": f"{p.question} 1 ", "completion": CRITIQUE} for p in train[:9] + test[:2]]
    (file := tmp_path / "critiques.json").write_text(json.dumps(rows))
    arm = {"method": "tango", "policies": {"evaluator": {"sft": {"data": str(file)}}}}
    run(plan := plan_of(results, arms={"a": arm}, rounds=0), through="sft")
    taught = plan.path(plan.snapshots[0].weights("evaluator").base).parent
    counts = read_json(taught / "counts.json")
    assert (counts["rows"], counts["dropped_held_out"]) == (9, 2)

    file.write_text(json.dumps(rows[1:]))
    changed = plan_of(results, arms={"a": arm}, rounds=0)
    assert set(keys(plan, "train_sft")) - set(keys(changed, "train_sft")) == {taught.name}


def test_the_loss_is_on_the_completion_as_sampling_would_write_it(model_folder, tmp_path):
    renderer = load_renderer(Weights(str(model_folder)))
    rows = [{"prompt": "a: 1 ", "completion": text} for text in (CRITIQUE, "ok")]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    examples, _ = ready_made_examples(
        tmp_path / "rows.json", None, Prompt("", "<evaluate>"), [], renderer
    )
    for example, given, taught in zip(
        examples,
        ["a: 1 <evaluate>", "a: 1 "],
        [CRITIQUE.removeprefix("<evaluate>"), "ok"],
        strict=True,
    ):
        start = renderer.encode(Prompt(given))
        target = renderer.encode_more(taught) + renderer.end_of_turn(Prompt(""))
        assert (example.ids, example.labels) == (start + target, [NO_LOSS] * len(start) + target)
