"""Questions on passages: SQuAD's layouts, the cut to one sentence, and splits by article."""

import json
import os
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotrain.config.data import Columns, Source
from cotrain.core.problem import Problem
from cotrain.data.splits import make_splits
from cotrain.errors import UserError
from cotrain.tasks.answers.sentences import sentences_around
from cotrain.tasks.sources import read_source

PASSAGE = "Orla is a river. Dr. Vane crossed the Orla in 1901. It's cold."
CROSSING = "Dr. Vane crossed the Orla in 1901."
ANSWERS = {"text": ["Orla", "the Orla", "Orla"], "answer_start": [38, 34, 38]}
ROW = {"id": "q1", "title": "Rivers", "context": PASSAGE, "question": "What did he cross?"}


def nested(*questions):
    return {"version": "1.1", "data": [{"title": "Rivers", "paragraphs": [paragraph(*questions)]}]}


def paragraph(*questions):
    answers = pd.DataFrame(ANSWERS).to_dict("records")
    usual = {"id": "q1", "question": ROW["question"], "answers": answers}
    return {"context": PASSAGE, "qas": [usual | changes for changes in questions]}


def read(path, passages="sentence", **columns):
    source = Source(source=str(path), columns=Columns(**columns))
    return read_source(source, path.parent, "reading", passages=passages)["train"]


def saved(tmp_path, content, name="data.json"):
    (tmp_path / name).write_text(json.dumps(content))
    return tmp_path / name


def through_parquet(path):
    pd.DataFrame([ROW | {"answers": ANSWERS}]).to_parquet(path)
    return pd.read_parquet(path)


WRITERS = {
    "nested.json": lambda path: path.write_text(json.dumps(nested({}))),
    "hub.jsonl": lambda path: path.write_text(json.dumps(ROW | {"answers": ANSWERS})),
    "hub.parquet": through_parquet,
    "python.csv": lambda path: pd.DataFrame([ROW | {"answers": ANSWERS}]).to_csv(path, index=False),
    "numpy.csv": lambda path: through_parquet(path).to_csv(path, index=False),
    "json.csv": lambda p: pd.DataFrame([ROW | {"answers": json.dumps(ANSWERS)}]).to_csv(p),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_layout_gives_the_same_problem(tmp_path, name):
    WRITERS[name](tmp_path / name)
    (problem,) = read(tmp_path / name)
    assert problem.question == f"Passage: {CROSSING}\nQuestion: What did he cross?"
    assert (problem.id, problem.answers) == ("q1", ("Orla", "the Orla"))
    assert (problem.solution, problem.supporting_titles) == (CROSSING, ("Rivers",))
    assert PASSAGE in read(tmp_path / name, "whole")[0].question


def test_a_plain_answer_is_found_as_a_whole_word_in_a_column_of_any_name(tmp_path):
    row = {"story": "It was a cold day. He was old.", "question": "His age?", "answer": "Old"}
    (problem,) = read(saved(tmp_path, [row]), passage="story")
    assert problem.question == "Passage: He was old.\nQuestion: His age?"
    with pytest.raises(UserError, match=r"no passage column.*columns\.passage"):
        read(tmp_path / "data.json")


def test_a_pasted_passage_is_the_same_passage(tmp_path):
    spellings = ["Ada ran. A caf\xe9 on Elm Road.", "Ada ran. A cafe\u0301 on Elm\xa0Road."]
    rows = [{"context": text, "question": "Where?", "answer": "Elm Road"} for text in spellings]
    plain, pasted = read(saved(tmp_path, rows))
    assert plain.supporting_ids == pasted.supporting_ids
    assert pasted.solution == "A cafe\u0301 on Elm\xa0Road."


def test_an_answer_outside_its_passage_has_no_sentence(tmp_path):
    file = saved(tmp_path, nested({}, {"id": "q2", "answers": [{"text": "Nile"}]}))
    assert len(read(file, "whole")) == 2
    with pytest.raises(UserError, match="question 2: the passage does not hold the answer 'Nile'"):
        read(file)


def test_unanswerable_questions_are_counted_and_a_forgotten_answer_is_refused(
    tmp_path, monkeypatch
):
    warnings = []
    monkeypatch.setattr(
        "cotrain.tasks.answers.squad.logger.warning", lambda *a: warnings.append(a[2:])
    )
    impossible = {"id": "q2", "answers": [], "is_impossible": True}
    assert len(read(saved(tmp_path, nested({}, impossible)))) == 1
    on_the_hub = [ROW | {"answers": answers} for answers in ({"text": []}, ANSWERS, {"text": []})]
    assert len(read(saved(tmp_path, on_the_hub))) == 1
    assert warnings == [(1, 2), (2, 3)]
    with pytest.raises(UserError, match="question 3: the answer in 'answers' is empty"):
        read(saved(tmp_path, nested({}, impossible, {"id": "q3", "answers": []})))


def test_squad_is_recognised_and_never_read_without_its_passages(tmp_path):
    source = Source(source=str(saved(tmp_path, nested({}))))
    assert PASSAGE in read_source(source, tmp_path, layout=None)["train"][0].question
    with pytest.raises(UserError, match=r"set `data\.task: reading`"):
        read_source(source, tmp_path)


@pytest.mark.parametrize(
    ("passage", "answer", "sentence"),
    [
        ("One. J. R. Smith paid $3.50 for it. Two.", "Smith", "J. R. Smith paid $3.50 for it."),
        ('He said "Go." She went.[3] Then rain.', "She", "She went.[3]"),
        ("It ends here. So it goes. Fin.", "here. So", "It ends here. So it goes."),
        ("Use it, etc. and more. Next.", "more", "Use it, etc. and more."),
        ("河很冷。他过了河。天黑了。", "他", "他过了河。"),
    ],
)
def test_sentences(passage, answer, sentence):
    start = passage.index(answer)
    assert sentences_around(passage, start, start + len(answer)) == sentence


@given(st.text("aB .?\n。", min_size=1, max_size=30), st.data())
def test_the_cut_always_holds_the_answer(passage, data):
    start = data.draw(st.integers(0, len(passage) - 1))
    end = data.draw(st.integers(start + 1, len(passage)))
    cut = sentences_around(passage, start, end)
    assert passage[start:end].strip() in cut and cut in passage


def articles(sizes):
    return [
        Problem(f"{article}.{n}", f"{article}.{n}?", "x", supporting_titles=(str(article),))
        for article, size in enumerate(sizes)
        for n in range(size)
    ]


@given(st.lists(st.integers(1, 5), min_size=12, max_size=20), st.integers(0, 9))
def test_no_article_is_in_two_splits(sizes, seed):
    problems, cut = articles(sizes), {"validation_size": 2, "test_size": 4, "by_article": True}
    splits, _ = make_splits({"train": problems}, seed=seed, **cut)
    titles = [{problem.supporting_titles for problem in split} for split in splits.values()]
    assert sum(map(len, titles)) == len(sizes)
    assert sum(map(len, splits.values())) == len(problems)
    assert 2 <= len(splits["validation"]) < 2 + 5 and 4 <= len(splits["test"]) < 4 + 5
    assert make_splits({"train": problems[::-1]}, seed=seed, **cut)[0] == splits


def test_too_few_articles_are_refused():
    with pytest.raises(UserError, match="take all problems"):
        make_splits(
            {"train": articles([9, 9])}, validation_size=1, test_size=1, seed=0, by_article=True
        )


def test_xquad(tmp_path):
    if not Path(os.environ.get("COTRAIN_DATA", ""), "xquad").is_dir():
        pytest.skip("COTRAIN_DATA has no xquad")
    problems = read_source(Source(source="xquad"), tmp_path, "reading", passages="sentence")[
        "train"
    ]
    assert (len(problems), len(Counter(p.supporting_titles for p in problems))) == (1190, 48)
    assert all(p.answer in p.question.rpartition("\nQuestion: ")[0] for p in problems)
