"""Read the math problems of Eurus-2-RL-Data, which are chats in verl's Parquet layout."""

from pathlib import Path

from cotrain.data.parquet import read_batches
from cotrain.data.table import Row, Table
from cotrain.errors import UserError

# It would contradict the format that our roles ask for.
FORMAT_REQUEST = r"Present the answer in LaTex format: \boxed{Your answer}"


def read_eurus(path: Path) -> Table:
    """Read batch by batch, since the tests of the code rows make up most of the file."""
    math: dict[int, Row] = {}
    with path.open("rb") as stream:
        rows = (row for batch in read_batches(stream, str(path)) for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            match row:
                case {"ability": other} if other != "math":
                    continue
                case {
                    "prompt": [*_, {"role": "user", "content": text}],
                    "reward_model": {"ground_truth": answer},
                }:
                    question = (text or "").replace(FORMAT_REQUEST, "")
                    math[number] = {"question": question, "answer": answer}
                case _:
                    raise UserError(f"{path}, row {number}: not in verl's layout")
    if not math:
        raise UserError(f"{path}: no row has the ability 'math'")
    return Table(str(path), ["question", "answer"], list(math.values()), numbers=list(math))
