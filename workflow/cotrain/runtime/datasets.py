"""What a job that generates a data set has to say, and the data sets that methods declare."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, cast

import pyarrow as pa
from pydantic import TypeAdapter

from cotrain.core.examples import Example
from cotrain.core.play import Episode
from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt, Role
from cotrain.core.seeds import derive_seed
from cotrain.core.turns import Completion, Sampler, Turn
from cotrain.errors import UserError
from cotrain.methods.stages import Dataset
from cotrain.pipeline.keys import WeightsRef
from cotrain.pipeline.specs import DatasetSpec, Toolbox
from cotrain.runtime.context import Context
from cotrain.store.parquet import Row, read_rows, write_rows

if TYPE_CHECKING:
    from cotrain.engines.renderer import Renderer

FILE = "turns.parquet"
_SCHEMA = pa.schema(
    {
        "problem_id": pa.string(),
        "role": pa.string(),
        "text": pa.string(),
        "notes": pa.map_(pa.string(), pa.float64()),
        "context": pa.string(),  # as JSON: the prompt and text of each of its conversation's turns
    }
)
_CONTEXT = TypeAdapter(list[tuple[Prompt, str]])
Counts = dict[str, int]


@dataclass(frozen=True)
class Generation:
    problems: Sequence[Problem]
    play: Callable[[Episode], Awaitable[list[Row]]]
    schema: pa.Schema  # of those rows
    finish: Callable[[list[Row]], Counts]  # writes the job's file from all of them
    roles: Mapping[str, Role] = field(default_factory=dict)
    weights: Mapping[str, WeightsRef] = field(default_factory=dict)  # by policy
    endpoints: Mapping[str, Sampler] = field(default_factory=dict)  # likewise
    toolbox: Toolbox | None = None
    temperature: float = 1
    seed: int = 0


def declared(spec: DatasetSpec, context: Context) -> Generation:
    method, locate = spec.build(), context.plan.path
    stage = cast(Dataset, method.stages()[spec.stage])
    problems = context.problems(spec.data / "train.parquet")[: stage.problems]
    earlier: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for name, ref in spec.reads.items():
        for row in read_rows(locate(ref / FILE)):
            earlier[name, row["problem_id"]].append(row | {"notes": dict(row["notes"])})

    async def play(episode: Episode) -> list[Row]:
        episode.info |= {name: earlier[name, episode.problem.id] for name in spec.reads}
        return [_row(episode, turn) for turn in await stage.play(episode) if not turn.overflowed]

    def finish(rows: list[Row]) -> Counts:
        if not rows:
            raise UserError(f"the stage '{spec.stage}' kept no turn of {len(problems)} problems")
        write_rows(context.output(FILE), rows, _SCHEMA)
        return {"problems": len(problems), **Counter(f"{row['role']}_rows" for row in rows)}

    shown = method.as_shown(problems, spec.roles)
    seed = derive_seed(spec.seed, "stage", spec.stage)
    return Generation(
        *(shown, play, _SCHEMA, finish, spec.roles, spec.weights),
        toolbox=spec.toolbox,
        temperature=stage.temperature,
        seed=seed,
    )


def _row(episode: Episode, turn: Turn) -> Row:
    before = (
        t for t in takewhile(lambda t: t is not turn, episode.turns) if t.sample is turn.first
    )
    said = _CONTEXT.dump_json([(t.request.prompt, t.text) for t in (*before, turn)]).decode()
    notes = [(name, float(value)) for name, value in turn.notes.items()]
    row = {"problem_id": turn.problem_id, "role": turn.role, "text": turn.text}
    return row | {"notes": notes, "context": said}


def dataset_examples(folder: Path, renderer: "Renderer") -> list[Example]:
    """Encode each kept turn in its conversation, for a policy that may have another tokenizer."""
    examples = []
    for row in read_rows(folder / FILE):
        history: list[int] = []
        for prompt, text in _CONTEXT.validate_json(row["context"]):
            ids = renderer.encode(prompt, history), renderer.encode_target(prompt, text)
            history = [*ids[0], *ids[1]]
        examples.append(Example.of([Completion(text, "stop", *ids)], renderer.end_of_turn(prompt)))
    return examples
