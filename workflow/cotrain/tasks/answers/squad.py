"""Read questions on passages: in SQuAD's nested layout, or in one row a question."""

import logging
import re
import unicodedata
from dataclasses import replace
from typing import Any

from cotrain.config.data import Columns, Passages
from cotrain.core.problem import Problem
from cotrain.data.cells import column_text, parse_cell, refuse_spreadsheet_error
from cotrain.data.columns import find_layout, named_column, no_column, read_rows, unnamed
from cotrain.data.ids import question_id
from cotrain.data.table import Row, Table, find_column, table_of
from cotrain.errors import UserError
from cotrain.tasks.answers.sentences import sentences_around
from cotrain.tasks.search.questions import ALIASES, ANSWERS, gold_answers

logger = logging.getLogger(__name__)

PASSAGE = ("context", "passage", "paragraph")
TITLE = ("title", "article_title")
NESTS = ("paragraphs", "qas")  # an article has paragraphs, and each of them has questions


def is_squad(table: Table, columns: Columns) -> bool:
    """Return whether the table has SQuAD's nesting, or its passages and answer objects."""
    first = table.rows[0] if table.rows else {}
    if any(isinstance(first.get(nest), list) for nest in NESTS) and not columns.question:
        return not find_column(table, ["question"])
    is_object = bool(_answer_object(first.get("answers")))
    return bool(is_object and not columns.answer and find_column(table, PASSAGE))


def one_row_a_question(table: Table) -> Table:
    """Undo SQuAD's nesting. Each question keeps the fields of its paragraph and article."""
    for nest in NESTS:
        if nest not in table.columns:
            continue
        rows = []
        for index, row in enumerate(table.rows):
            inner = row[nest]
            if not (isinstance(inner, list) and all(isinstance(part, dict) for part in inner)):
                raise UserError(f"{table.place(index)}: '{nest}' must be a list of objects")
            outer = {column: cell for column, cell in row.items() if column != nest}
            rows += [outer | part for part in inner]
        if not rows:
            raise UserError(f"{table.name}: every list of '{nest}' is empty")
        flat = table_of(table.name, rows, unit="question" if nest == "qas" else "paragraph")
        table = replace(flat, may_skip=table.may_skip, skipped=table.skipped)
    return table


def to_reading(
    table: Table, columns: Columns, passages: Passages, need_answers: bool
) -> list[Problem]:
    """Return one problem a question. Its text is the passage, and then the question.

    Where answers are needed, the questions that SQuAD 2.0 marks as unanswerable are left out.
    """
    table = one_row_a_question(table)
    layout, free = find_layout(table, columns, ANSWERS), unnamed(table, columns)
    passage_column = (
        named_column(table, columns.passage) if columns.passage else find_column(free, PASSAGE)
    )
    if passage_column is None:
        raise no_column(table, "passage")
    cuts = passages == "sentence"
    if (need_answers or cuts) and not layout.answer:
        raise no_column(table, "answer")
    title_column, alias_column = find_column(free, TITLE), find_column(free, ALIASES)

    def read_row(row: Row) -> Problem:
        passage, question = column_text(row, passage_column), layout.question_in(row)
        if not passage:
            raise UserError(f"the passage in '{passage_column}' is empty")
        cell = row.get(layout.answer or "")
        answers = gold_answers(row, cell, layout.answer or "", alias_column)
        if (need_answers or cuts) and not answers:
            raise UserError(f"the answer in '{layout.answer}' is empty")
        if answers and isinstance(cell, str):
            refuse_spreadsheet_error(answers[0])
        start = _answer_object(cell).get("answer_start")
        start = start[0] if isinstance(start, list) and start else start
        evidence = _evidence(passage, answers, start if isinstance(start, int) else 0)
        if cuts and evidence is None:
            raise UserError(
                f"the passage does not hold the answer {answers[0]!r:.60}, so it has no such "
                "sentence; set `data.passages: whole`"
            )
        answer, title = answers[0] if answers else None, column_text(row, title_column)
        return layout.problem(
            row,
            f"Passage: {evidence if cuts else passage}\nQuestion: {question}",
            answer=answer,
            solution=column_text(row, layout.solution) or evidence or answer,
            aliases=answers[1:],
            supporting_ids=(
                question_id(unicodedata.normalize("NFC", passage).replace("\xa0", " ")),
            ),
            supporting_titles=(title,) if title else (),
        )

    if layout.answer and (need_answers or cuts):
        table = _answerable(table, layout.answer)
    return read_rows(table, columns, layout, read_row, [passage_column, *TITLE, *ALIASES])


def _answerable(table: Table, column: str) -> Table:
    kept = [
        index
        for index, row in enumerate(table.rows)
        if row.get("is_impossible") is not True and _answer_object(row[column]).get("text") != []
    ]
    if not kept:
        raise UserError(f"{table.name}: none of its questions has an answer in '{column}'")
    if dropped := len(table.rows) - len(kept):
        logger.warning(
            "%s: left out %d of %d questions, which have no answer in their passage",
            *(table.name, dropped, len(table.rows)),
        )
    numbers = [table.numbers[index] if table.numbers else index + 1 for index in kept]
    return replace(table, rows=[table.rows[index] for index in kept], numbers=numbers)


def _answer_object(cell: Any) -> dict[str, Any]:
    """Return SQuAD's object of answers, or the first of a list of them. It is empty for text."""
    cell = parse_cell(cell)
    first = cell[0] if isinstance(cell, list) and cell else cell
    return first if isinstance(first, dict) else {}


def _evidence(passage: str, answers: tuple[str, ...], start: int) -> str | None:
    """Return the sentence that holds an answer, at its mention that is nearest to `start`.

    Trimming a passage or changing its line ends moves the mention by a few characters. Without a
    stated start, the first mention as a whole word counts.
    """
    for answer in answers:
        word = r"\s+".join(map(re.escape, answer.split()))
        for pattern in (word,) if start else (rf"(?<!\w){word}(?!\w)", word):
            if found := list(re.finditer(pattern, passage, 0 if start else re.IGNORECASE)):
                nearest = min(found, key=lambda mention: abs(mention.start() - start))
                return sentences_around(passage, *nearest.span())
    return None
