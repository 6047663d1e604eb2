"""A run's cross-play: each round's evaluator on each round's responses.

Its cells grow with the square of the rounds, so a plan lists the rounds alone. Each round has one
job for the cells that it adds, so that a further round redoes none.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from cotrain.config.base import Section
from cotrain.pipeline.keys import Ref, WeightsRef


class JudgeJob(Section):
    evaluator: WeightsRef
    responses: Ref


class Entrant(Section):
    """One round's evaluator and responses."""

    round: int
    evaluator: WeightsRef
    generations: Ref
    scores: Ref
    critiques: Ref | None = None  # the job of the cells that this round adds

    @cached_property
    def as_judge(self) -> dict[str, Any]:
        return self.evaluator.model_dump(mode="json", exclude_defaults=True)

    @cached_property
    def as_solver(self) -> dict[str, Any]:
        return (self.generations / "responses.parquet").model_dump(mode="json")

    @cached_property
    def weights(self) -> str:
        """Return the evaluator's weights as a text, which is quick to compare."""
        return self.evaluator.model_dump_json()


class Cell(NamedTuple):
    judge: Entrant
    solver: Entrant
    file: int | None  # in the later round's job; None if the responses came with these critiques


class CrossPlay(Section):
    arm: str
    seed: int
    dataset: str
    entrants: list[Entrant]

    def cells(self) -> Iterator[tuple[Entrant, Entrant, Ref | None]]:
        """Yield each judge and solver, and the critiques unless they came with the responses."""
        for count, latest in enumerate(self.entrants, 1):
            job = latest.critiques
            for judge, solver, file in added_cells(self.entrants[:count]):
                yield (
                    judge,
                    solver,
                    job / critiques_file(file) if job and file is not None else None,
                )


def critiques_file(number: int) -> str:
    return f"critiques-{number}.parquet"


def added_cells(entrants: Sequence[Entrant]) -> Iterator[Cell]:
    """Yield the cells that the last of these rounds adds. Equal ones share a file."""
    *earlier, latest = entrants
    files: dict[tuple[str, str], int] = {}
    for judge, solver in [*((latest, e) for e in entrants), *((e, latest) for e in earlier)]:
        if judge.weights == solver.weights:
            yield Cell(judge, solver, None)
        else:
            sitting = judge.weights, solver.generations.name
            yield Cell(judge, solver, files.setdefault(sitting, len(files)))


def sittings(entrants: Sequence[Entrant]) -> list[dict[str, Any]]:
    """Return the settings of the last round's `JudgeJob`s, in the order of their files."""
    found = {
        file: {"evaluator": judge.as_judge, "responses": solver.as_solver}
        for judge, solver, file in added_cells(entrants)
        if file is not None
    }
    return list(found.values())


def crossplay_inputs(entrants: Sequence[Entrant]) -> set[str]:
    """Return the jobs whose weights or responses the last round's job reads."""
    own = entrants[-1].weights
    read = [entrants[-1], *(entrant for entrant in entrants if entrant.weights != own)]
    refs = (ref for e in read for ref in (e.generations, e.evaluator.base, e.evaluator.adapter))
    return {ref.name for ref in refs if ref and ref.kind == "job"}


def from_cells(cells: Sequence[Mapping[str, Any]], snapshots: Sequence[Any]) -> list[CrossPlay]:
    """Rebuild cross-play from a plan of format 1, which lists every cell."""
    runs: dict[tuple[str, int, str], list[Entrant]] = {}
    places = {(cell["arm"], cell["seed"], cell["round"]): cell["dataset"] for cell in cells}
    for s in snapshots:
        if dataset := places.get((s.arm, s.seed, s.round)):
            runs.setdefault((s.arm, s.seed, dataset), []).append(s.entrant(dataset))
    return [CrossPlay(arm=a, seed=s, dataset=d, entrants=own) for (a, s, d), own in runs.items()]
