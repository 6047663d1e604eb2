from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cotrain.core.problem import Problem
from cotrain.data.splits import held_out, make_splits, merge
from cotrain.errors import UserError


def numbered(start, stop):
    return [Problem(str(n - start), f"Question {n}", "1", "Work.") for n in range(start, stop)]


def split(given, validation_size=0.1, test_size=0.2, seed=0):
    return make_splits(given, validation_size=validation_size, test_size=test_size, seed=seed)


def questions(problems):
    return [problem.question for problem in problems]


@pytest.mark.parametrize("pool", ["train", "test"])
def test_shares_and_counts(pool):
    splits, _ = split({pool: numbered(0, 100)}, validation_size=1)
    assert {name: len(splits[name]) for name in splits} == {
        "train": 79,
        "validation": 1,
        "test": 20,
    }


def test_test_split_depends_on_the_seed_but_not_on_the_validation_size():
    given = {"train": numbered(0, 50)}
    test = split(given)[0]["test"]
    assert split(given, validation_size=20)[0]["test"] == test
    assert split(given, seed=1)[0]["test"] != test


def test_report():
    copies = [Problem("a", "Question  0", "2"), Problem("b", "Question 0", "1")]
    train = [*numbered(0, 10), *copies, Problem("c", "Unsolved", "1")]
    splits, report = split({"train": train, "validation": numbered(7, 13), "test": numbered(9, 11)})
    assert sorted(questions(splits["test"])) == ["Question 10", "Question 9"]
    assert [(p.answer, p.solution) for p in splits["train"] if "0" in p.question] == [
        ("1", "Work.")
    ]
    assert report == {
        "read": 21,
        "train": 8,
        "validation": 4,
        "test": 2,
        "duplicates": 2,
        "conflicting_answers": 1,
        "overlap_train_test": 1,
        "overlap_train_validation": 2,
        "overlap_validation_test": 2,
        "without_solution": 1,
        "without_gold": 0,
        "train_without_gold": 0,
    }


def test_the_order_of_choices_does_not_make_another_question(read_rows):
    orders = [(["x", "y", "z"], "A"), (["z", "x", "y"], "B")]
    rows = [{"question": f"q{n}", "options": o, "answer": a} for n in range(30) for o, a in orders]
    problems = read_rows(rows)
    _, report = split({"train": problems})
    assert (report["duplicates"], report["conflicting_answers"]) == (30, 0)
    assert split({"train": problems[::2], "test": problems[1:10:2]})[1]["overlap_train_test"] == 5


@pytest.mark.parametrize(
    "copies",
    [
        [("Mass of CO?", "28"), ("Mass of Co?", "59")],
        [("Mass of CO?", "28"), ("Mass of CO?", "28"), ("Mass of Co?", "59")],
        [("Mass?", "28"), ("Mass?", "59"), ("Mass?", None), ("mass?", "59")],
    ],
)
def test_an_answer_that_is_not_outvoted_is_kept_in_the_same_split(copies):
    given = {"train": [*numbered(0, 5), *(Problem("m", *copy) for copy in copies)]}
    for seed in range(20):
        splits, _ = split(given, validation_size=1, test_size=1, seed=seed)
        kept = [sorted(p.answer for p in part if p.answer != "1") for part in splits.values()]
        assert sorted(kept) == [[], [], ["28", "59"]]


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"test_size": 0.01}, r"`data.test_size` \(0.01\) takes none of the 10"),
        ({"validation_size": 0.01}, "`data.validation_size`"),
        ({"test_size": 9}, "left to train on; lower `data.test_size`.*`data.validation_size`"),
    ],
)
def test_sizes_that_leave_a_split_empty(sizes, message):
    with pytest.raises(UserError, match=message):
        split({"train": numbered(0, 10)}, **sizes)


def test_the_same_file_for_train_and_test():
    with pytest.raises(UserError, match="train split has no problems"):
        split({"train": numbered(0, 10), "test": numbered(0, 10)})


def test_held_out():
    given = {"train": numbered(20, 30), "test": numbered(0, 5) * 2}
    problems, report = held_out(given, numbered(3, 9), seed=0)
    assert sorted(questions(problems)) == questions(numbered(0, 3))
    assert [report[key] for key in ("read", "duplicates", "overlap_train_test")] == [10, 5, 2]
    assert list(report) == list(split({"train": numbered(0, 10)})[1])
    assert len(held_out({"train": numbered(0, 5), "validation": numbered(5, 7)}, [], 0)[0]) == 7
    with pytest.raises(UserError, match="no problems"):
        held_out(given, numbered(0, 5), seed=0)


def part(train, validation, test):
    return {"train": numbered(*train), "validation": numbered(*validation), "test": numbered(*test)}


def test_merge_mixes_parts_and_trains_on_nothing_held_out():
    parts = {"a": part((0, 20), (20, 22), (22, 25)), "b": part((19, 40), (40, 41), (0, 1))}
    splits, report = merge(parts, seed=0)
    assert sorted(questions(splits["train"])) == sorted(
        questions(numbered(1, 20) + numbered(25, 40))
    )
    assert sorted(problem.subset for problem in splits["test"]) == ["a", "a", "a", "b"]
    subsets = [problem.subset for problem in splits["train"]]
    assert set(subsets[:10]) == set(subsets[-10:]) == {"a", "b"}
    assert len({problem.id for problems in splits.values() for problem in problems}) == 41
    removed = ("duplicates", "overlap_train_test", "overlap_train_validation")
    assert [report[key] for key in ("read", *removed)] == [48, 1, 4, 2]
    assert merge(dict(reversed(parts.items())), seed=0) == (splits, report)
    assert merge(parts, seed=1)[0]["train"] != splits["train"]


def test_merge_keeps_a_problem_s_own_subset():
    own = Problem("x", "Who?", "Ada", None, ("A. L.",), "nq", ("4",), ("Ada",))
    splits, _ = merge({"a": part((0, 2), (2, 3), (3, 4)) | {"test": [own]}}, seed=0)
    assert splits["test"] == [replace(own, id="a/x")]


@pytest.mark.parametrize(
    "difference",
    [
        {"aliases": ("b",)},
        {"subset": "b"},
        {"supporting_ids": ("b",)},
        {"supporting_titles": ("b",)},
    ],
)
def test_the_copy_that_is_kept_does_not_depend_on_the_order(difference):
    plain = Problem("x", "Who?", "Ada")
    copies = [plain, replace(plain, **difference)]
    assert held_out({"test": copies}, [], 0) == held_out({"test": copies[::-1]}, [], 0)


PROBLEMS = st.lists(
    st.builds(
        Problem,
        id=st.sampled_from(["0", "0-2", "x"]),
        question=st.text("aAb", min_size=1, max_size=2),
        answer=st.sampled_from("12"),
    ),
    max_size=8,
)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(PROBLEMS, st.dictionaries(st.sampled_from(["validation", "test"]), PROBLEMS), st.randoms())
def test_splits_are_disjoint_complete_and_independent_of_order(train, others, random):
    given = {"train": train + numbered(0, 10)}
    given |= {name: [*others[name], Problem("0", name, "1")] for name in others}
    splits, report = split(given)
    kept = [problem for problems in splits.values() for problem in problems]
    read = {problem.question.lower() for problems in given.values() for problem in problems}
    held = [{problem.question.lower() for problem in problems} for problems in splits.values()]
    assert sorted(question for part in held for question in part) == sorted(read)
    assert len({problem.id for problem in kept}) == len(kept)
    overlap = sum(report[key] for key in report if key.startswith("overlap"))
    assert report["read"] == len(kept) + report["duplicates"] + overlap
    shuffled = {name: random.sample(rows, len(rows)) for name, rows in given.items()}
    assert split(shuffled) == (splits, report)
