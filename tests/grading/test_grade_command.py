import json

import pytest

from cotrain.commands.grade import grade_file
from cotrain.errors import UserError


def statuses(folder, *rows):
    (file := folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return [row["status"] for row in grade_file(file)]


def test_only_markers_count_in_a_truncated_response(tmp_path):
    (file := tmp_path / "rows.csv").write_text(
        "response,answer,truncated\n4 * 3 = 12,12,True\n4 * 3 = 12,12,False\n"
        "4 * 3 = 12,12,\n\\boxed{12} and so,12,1\n"
    )
    assert [row["status"] for row in grade_file(file)] == ["no_answer", "right", "right", "right"]


def test_rows_with_choices_are_read_as_multiple_choice(tmp_path):
    choices = ["Lima", "Quito"]
    assert statuses(
        tmp_path,
        {"response": "Quito", "answer": "B", "choices": choices},
        {"response": "The answer is 7", "answer": "7"},
        {"response": "The answer is B", "answer": "Quito", "choices": choices},
        {"response": "Lima", "answer": "B", "choices": choices},
    ) == ["right", "right", "right", "wrong"]


def test_the_question_tells_a_copy_from_an_answer(tmp_path):
    row = {"response": "<answer>60 + 9</answer>", "answer": "69"}
    assert statuses(tmp_path, row | {"question": "Add 60 + 9."}, row) == ["wrong", "right"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"truncated": "maybe"}, "'truncated' must be"),
        ({"answer": ""}, "it is empty"),
        ({"answer": "Z", "choices": ["Lima", "Quito"]}, "none of the 2 choices"),
    ],
)
def test_a_bad_row_is_named(tmp_path, cells, message):
    row = {"response": "1", "answer": "1"}
    with pytest.raises(UserError, match=f"line 2: .*{message}"):
        statuses(tmp_path, row, row | cells)
