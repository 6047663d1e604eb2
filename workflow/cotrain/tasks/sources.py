"""Read a source with a task's reader, and refuse one that is meant for another task."""

from pathlib import Path
from typing import Any

from cotrain.config.data import ARITHMETIC, LISTS, SCORES, THEOREMS, Columns, Data, Source
from cotrain.config.lean import Lean
from cotrain.core.passages import Passage
from cotrain.core.problem import Problem
from cotrain.data import catalogue
from cotrain.data.catalogue import Kind
from cotrain.data.columns import named_columns
from cotrain.data.further_columns import with_fields
from cotrain.data.multiple_choice import CHOICE_HEADER, has_choices
from cotrain.data.pairs import CHOSEN
from cotrain.data.sft_files import MESSAGES
from cotrain.data.sources import source_tables
from cotrain.data.table import QUESTION, Table, find_column
from cotrain.data.theorems import STATEMENT_COLUMNS, is_lean
from cotrain.errors import UserError
from cotrain.tasks.answers.math import MathTask
from cotrain.tasks.answers.reading import ReadingTask
from cotrain.tasks.answers.short import Task
from cotrain.tasks.answers.squad import is_squad, one_row_a_question
from cotrain.tasks.base import FileLayout, ReadOptions, TaskProtocol
from cotrain.tasks.code.programs import PROGRAM_HEADER, has_tests
from cotrain.tasks.code.task import CodeTask
from cotrain.tasks.debate.task import DebateTask
from cotrain.tasks.lab.arithmetic import ArithmeticTask
from cotrain.tasks.lab.facts import FactsTask
from cotrain.tasks.lab.lists import ListsTask
from cotrain.tasks.lab.paired import PairedArithmetic
from cotrain.tasks.lab.scores import ScoresTask
from cotrain.tasks.lab.theorems import TheoremsTask
from cotrain.tasks.open_ended import OpenTask
from cotrain.tasks.proofs.task import ProofTask
from cotrain.tasks.search.questions import has_several_answers, is_search_set
from cotrain.tasks.search.task import QaTask

NEEDS_READING = f"holds {catalogue.CONTENTS['reading']}; set `data.task: reading`"
NEEDS_CODE = "holds programs to write and tests; set `data.task: code`"
NEEDS_SEARCH = f"{catalogue.NEEDS_RETRIEVAL}; if they are maths problems, set `columns.answer`"
READERS: dict[FileLayout, type[TaskProtocol]] = {
    task.layout: task
    for task in (MathTask, QaTask, CodeTask, ReadingTask, Task, OpenTask, ProofTask, DebateTask)
}


def catalogue_kind(layout: FileLayout, source: str) -> Kind:
    if layout == "open" and catalogue.catalogue_name(source) in catalogue.names_of("pairs"):
        return "pairs"
    if layout == "debate":
        return layout
    return "reading" if layout == "reading" else "questions" if layout == "qa" else "problems"


def read_source(
    source: Source,
    downloads: Path,
    layout: FileLayout | None = "problems",
    *,
    test_only: bool = False,
    skipped: list[str] | None = None,
    **options: Any,
) -> dict[str, list[Problem]]:
    """Return those of the splits train, validation and test that the source has. A file is train.

    Without a `layout`, the source's columns decide. `options` are those of `ReadOptions`.
    """
    name, columns = catalogue.catalogue_name(source.source), source.columns
    if name and layout in ("code", "proofs"):
        what = "programs" if layout == "code" else "theorems"
        raise UserError(f"{name} holds no {what}; give a file, or remove `data.task: {layout}`")
    kind = catalogue.CATALOGUE[name].kind if name else None
    layout = layout or ("open" if kind == "pairs" else "debate" if kind == "debate" else None)
    layout = layout or ("proofs" if is_lean(Path(source.source)) else None)
    layouts: list[FileLayout] = [layout] if layout else ["problems", "reading", "qa"]
    expected = (*named_columns(columns), *CHOICE_HEADER, *PROGRAM_HEADER, CHOSEN, MESSAGES)
    expected += (*STATEMENT_COLUMNS, "proof") if layout == "proofs" else ()
    kinds = [catalogue_kind(own, source.source) for own in layouts]
    tables = source_tables(source, downloads, kinds, expected, skipped, test_only)
    layout = "problems" if name and layout == "verbatim" else layout
    reader = READERS[_fitting(next(iter(tables.values())), columns, layout)]
    return {
        split: reader.problems(t, ReadOptions(columns, **options)) for split, t in tables.items()
    }


def read_questions(
    table: Table, columns: Columns, layout: FileLayout
) -> tuple[Table, list[Problem]]:
    """Return the table with one row a question, and their problems, which may lack answers."""
    table = one_row_a_question(table) if layout == "reading" else table
    if layout == "debate" and {"questions", "instructions"} & set(table.columns):
        raise UserError(f"{table.name}: give one question a row, with its text and both answers")
    lifted = with_fields(table, named_columns(columns))
    return table, READERS[layout].problems(lifted, ReadOptions(columns, False, False))


def generated_splits(data: Data) -> tuple[list[Passage], dict[str, list[Problem]]]:
    """Return the corpus and the problems of one of the lab's sources."""
    if data.source == ARITHMETIC:
        kind = PairedArithmetic if data.arithmetic.pairs else ArithmeticTask
        return [], {"train": kind(data.arithmetic).generate(data.seed)}
    if data.source == LISTS:
        return [], {"train": ListsTask(data.lists).generate(data.seed)}
    if data.source == SCORES:
        return [], {"train": ScoresTask(data.scores).generate(data.seed)}
    if data.source == THEOREMS:
        return [], {"train": TheoremsTask(data.theorems, Lean()).generate(data.seed)}
    sizes = {"test": data.test_size, "validation": data.validation_size}
    return FactsTask(data.facts).world(sizes, data.seed)


def _fitting(table: Table, columns: Columns, layout: FileLayout | None) -> FileLayout:
    def holds(found: object, advice: str) -> bool:
        if found and layout:
            raise UserError(f"{table.name} {advice}")
        return bool(found)

    if layout in ("open", "proofs", "debate"):
        return layout
    if layout is None and not find_column(table, QUESTION) and find_column(table, [MESSAGES]):
        return "open"
    if layout == "reading" or (
        layout != "qa" and holds(columns.passage or is_squad(table, columns), NEEDS_READING)
    ):
        return "reading"
    if layout in ("verbatim", "code"):
        return layout
    if holds(not columns.answer and has_tests(table), NEEDS_CODE):
        return "code"
    if layout == "qa" or has_choices(table, columns):
        return layout or "problems"
    if layout is None:
        return "qa" if is_search_set(table) or has_several_answers(table, columns) else "problems"
    holds(not columns.answer and is_search_set(table), NEEDS_SEARCH)
    return layout
