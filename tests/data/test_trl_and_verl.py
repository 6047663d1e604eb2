"""Files in TRL's and verl's layouts: chats, further columns, preference pairs and SFT rows."""

import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotrain.config.data import Columns, Source
from cotrain.core.problem import Problem
from cotrain.data.pairs import PairColumns
from cotrain.data.parquet import read_problems, write_problems
from cotrain.data.sft_files import Exchange, read_exchanges, without_held_out
from cotrain.data.sources import problem_row
from cotrain.data.splits import make_splits
from cotrain.errors import UserError
from cotrain.tasks.sources import read_source


def chat(*texts, first="user"):
    order = ["system", *["user", "assistant"] * 3][first == "user" :]
    return [{"role": role, "content": text} for role, text in zip(order, texts, strict=False)]


def reply(text):
    return [{"role": "assistant", "content": text}]


def verl(asked, truth, **more):
    rule = {"style": "rule", "ground_truth": truth}
    row = {"data_source": "quiz", "prompt": chat("Be brief.", asked, first="system")}
    return row | {"reward_model": rule, "extra_info": {"index": 3}} | more


@pytest.fixture
def saved(tmp_path):
    def saved(rows, suffix="jsonl"):
        path = tmp_path / f"rows.{suffix}"
        if suffix == "jsonl":
            path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        else:
            getattr(pd.DataFrame(rows), f"to_{suffix}")(path, index=False)
        return path

    return saved


@pytest.fixture
def read(saved, tmp_path):
    def read(rows, layout="open", suffix="jsonl", **columns):
        source = Source(source=str(saved(rows, suffix)), columns=Columns(**columns))
        return read_source(source, tmp_path, layout, need_answers=layout is not None)["train"]

    return read


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "csv"])
@pytest.mark.parametrize("layout", ["problems", None])
def test_verls_layout(read, suffix, layout):
    rows = [
        verl("6 times 9?", "54", question="ignored"),
        verl("Half of 30?", '["15"]', question="x"),
    ]
    first, second = read(rows, layout, suffix)
    assert (first.question, first.answer, second.answer) == ("6 times 9?", "54", "15")
    assert (first.messages, first.is_chat, first.subset) == (
        (("system", "Be brief."),),
        True,
        "quiz",
    )
    assert first.columns == {
        "data_source": "quiz",
        "extra_info": {"index": 3},
        "question": "ignored",
    }
    assert first.written == {"reward_model": {"style": "rule", "ground_truth": "54"}}


def test_a_field_can_be_the_answer(read):
    [problem] = read([{"question": "q", "meta": {"key": 7}}], "problems", answer="meta.key")
    assert (problem.answer, problem.columns) == ("7", {})


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "csv"])
def test_further_columns_keep_their_types_in_every_format_and_in_the_store(read, tmp_path, suffix):
    cells = {
        "limit": 12,
        "rate": 1e-5,
        "words": ["a", "b"],
        "code": "007",
        "strict": True,
        "metadata": {"k": 1},
    }
    [problem] = read([{"question": "q", "answer": "18", **cells}], "problems", suffix)
    write_problems(tmp_path / "stored.parquet", [problem])
    [stored] = read_problems(tmp_path / "stored.parquet")
    assert stored.columns == problem.columns == cells
    assert stored.written == {"question": "q", "answer": "18"}
    assert problem_row(problem)["columns"] == cells
    assert problem.without_gold(["limit", "answer"]).columns == {"limit": 12}
    assert not problem.without_gold().written


def test_open_text_keeps_a_plain_prompt_as_it_is_and_takes_no_answer(read):
    [problem] = read([{"prompt": "Post: x\n\nTL;DR: ", "answer": "y", "completion": " short"}])
    assert (problem.question, problem.solution) == ("Post: x\n\nTL;DR: ", " short")
    assert (problem.answer, problem.is_chat, problem.columns) == (None, False, {"answer": "y"})


def test_a_whole_conversation_is_a_prompt_and_its_worked_response(read):
    [problem] = read([{"messages": chat("a", "b", "c", "d")}])
    assert problem.messages == (("user", "a"), ("assistant", "b"))
    assert (problem.question, problem.solution) == ("c", "d")


def test_content_may_be_parts_of_text(read):
    [problem] = read([{"prompt": chat([{"type": "text", "text": "Hi"}])}])
    assert (problem.question, problem.is_chat) == ("Hi", True)


@pytest.mark.parametrize(
    ("prompt", "named"),
    [
        ([{"role": "user"}], "message 1 in 'prompt' must have a role and a content"),
        ([{"from": "human", "value": "x"}], "must have a role and a content"),
        ([*chat("a"), "b"], "message 2 in 'prompt'"),
        ([{"role": "human", "content": "x"}], "has the role 'human'"),
        ([{"role": "user", "content": "a", "tool_calls": [{}]}], "has 'tool_calls'"),
        (chat("a", "b"), "must have the user's message before the response"),
        (chat([{"type": "image"}]), "must hold only text"),
    ],
)
def test_a_malformed_chat_is_named(read, prompt, named):
    with pytest.raises(UserError, match=f"rows.jsonl, .* 1: .*{named}"):
        read([{"prompt": prompt}] * 2)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"prompt": "Snow is", "chosen": " white.", "rejected": " warm."}, (" white.", " warm.")),
        ({"chosen": "Snow is white.", "rejected": "Snow is warm."}, (" white.", " warm.")),
        ({"prompt": chat("Snow is"), "chosen": reply("a"), "rejected": reply("b")}, ("a", "b")),
        ({"chosen": chat("Snow is", "a"), "rejected": chat("Snow is", "b")}, ("a", "b")),
        (
            {"prompt": "Snow is", "chosen": chat("Snow is", "a"), "rejected": chat("Snow is", "b")},
            ("a", "b"),
        ),
    ],
)
@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_preference_pairs(read, row, expected, suffix):
    [problem] = read([row | {"soft_label": 0.75}], suffix=suffix)
    assert (problem.question, problem.chosen, problem.rejected) == ("Snow is", *expected)
    assert (problem.soft_label, problem.is_chat) == (0.75, isinstance(row["chosen"], list))
    assert problem.columns == {}
    assert read([row | {"soft_label": 0.75}], None, suffix) == [problem]


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"rejected": "a"}, "the same response"),
        ({"rejected": " "}, "'rejected' is empty"),
        ({"rejected": reply("b")}, "both be chats, or neither"),
        ({"chosen": chat("q", "a"), "rejected": chat("r", "b")}, "only in their last message"),
        ({"p": 75}, "'p' must be a number from 0 to 1"),
    ],
)
def test_an_unusable_pair_is_named(read, changes, named):
    with pytest.raises(UserError, match=named):
        read([{"prompt": "q", "chosen": "a", "rejected": "b"} | changes])


WORDS = st.lists(st.sampled_from(["a", "ab", "b.", "\nc"]), min_size=1, max_size=4).map(" ".join)


@given(WORDS, WORDS, WORDS)
def test_an_implicit_prompt_and_each_response_add_up_to_the_cell(start, one, other):
    row = {"chosen": f"{start} yes {one}", "rejected": f"{start} yet {other}"}
    prompt, pair = PairColumns.of([row], "chosen", "rejected", None, False).read(row)
    assert prompt == start
    assert {side: prompt + pair[side] for side in row} == row


def test_rows_with_one_prompt_are_all_kept_in_one_split(read):
    rows = [{"prompt": f"q{n}", "chosen": "a", "rejected": r} for n in range(9) for r in "bcc"]
    rows += [{"prompt": "q0", "chosen": "a", "rejected": "b", "limit": 3}]
    splits, counts = make_splits({"train": read(rows)}, validation_size=2, test_size=2, seed=0)
    assert counts["duplicates"] == 9
    assert sum(len({problem.question for problem in own}) for own in splits.values()) == 9


def test_sft_rows(saved):
    def exchanges(row):
        return read_exchanges(saved([row]), None, [])

    assert exchanges({"prompt": "1 +", "completion": " 1"}) == [Exchange(None, "1 +", " 1")]
    assert exchanges({"prompt": chat("q"), "completion": reply("a")}) == [Exchange((), "q", "a")]
    assert exchanges({"messages": chat("q", "    x = 1\n")}) == [Exchange((), "q", "    x = 1\n")]
    assert exchanges({"messages": chat("s", "q", "a", "r", "b", first="system")}) == [
        Exchange((("system", "s"),), "q", "a"),
        Exchange((("system", "s"), ("user", "q"), ("assistant", "a")), "r", "b"),
    ]
    for row, named in [
        ({"text": "x"}, "needs the columns 'prompt' and 'completion', or 'messages'"),
        ({"messages": chat("q")}, "must hold messages of the assistant"),
        ({"prompt": chat("q"), "completion": "a"}, "both be chats"),
    ]:
        with pytest.raises(UserError, match=named):
            exchanges(row)


@pytest.mark.parametrize(
    ("prompt", "is_kept"),
    [
        ("Check:\nhow many  legs have 3 cats? 12", False),
        ("How many legs have 30 cats?", True),
        ("Judge this. Who wrote Hamlet? Kyd.", False),
        ("legs have 3 cats?", False),
        ("Think first.", True),
        ("Who wrote Faust? Think first.", True),
    ],
)
def test_sft_leaves_out_held_out_questions_in_other_wording(prompt, is_kept):
    held_out = [
        Problem("1", "How many legs have 3 cats? Think first."),
        Problem("2", "Who wrote Hamlet? Think first.\nA. Kyd\nB. Ann", choices=("Kyd", "Ann")),
    ]
    assert bool(without_held_out([Exchange(None, prompt, "x")], held_out)) == is_kept


def test_one_question_on_different_tables_is_different_problems(read):
    rows = [{"question": "The mean?", "table": [n, n], "answer": n % 3} for n in range(5)]
    rows += [
        {"question": f"q{n}", "table": [place], "answer": 1} for n in range(9) for place in (1, 2)
    ]
    splits, counts = make_splits(
        {"train": read(rows, "problems")}, validation_size=2, test_size=2, seed=0
    )
    means = [sum(p.question == "The mean?" for p in own) for own in splits.values()]
    assert (sorted(means), counts["duplicates"]) == ([0, 0, 5], 9)


def test_pairs_of_one_dialogue_get_one_prompt_however_their_responses_begin(read):
    start = "\n\nHuman: Why?\n\nAssistant:"
    pairs = [("I see a", "I see b"), ("No", "Yes")]
    rows = [{"chosen": f"{start} {a}", "rejected": f"{start} {b}"} for a, b in pairs]
    rows += [
        {"chosen": "Snow is very white", "rejected": f"Snow is {r}"} for r in ("very hot", "red")
    ]
    assert [(p.question, p.chosen) for p in read(rows)] == [
        (start, " I see a"),
        (start, " No"),
        *[("Snow is", " very white")] * 2,
    ]
