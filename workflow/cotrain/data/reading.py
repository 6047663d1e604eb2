"""Read questions on passages: in SQuAD's nested layout, or in one row a question."""

import logging
import re
from dataclasses import replace
from itertools import chain
from typing import Any

from cotrain.config.data import Columns, Passages
from cotrain.core.problem import Problem
from cotrain.data.columns import (
    column_text,
    find_column,
    find_layout,
    named_column,
    no_column,
    question_text,
    read_rows,
    refuse_spreadsheet_error,
    unnamed,
)
from cotrain.data.ids import question_id
from cotrain.data.list_cells import STRING, distinct_texts
from cotrain.data.questions import ALIASES, ANSWERS
from cotrain.data.sentences import sentences_around
from cotrain.data.table import Table
from cotrain.errors import UserError

logger = logging.getLogger(__name__)

PASSAGE = ("context", "passage", "paragraph")
TITLE = ("title", "article_title")
NESTS = ("paragraphs", "qas")  # an article has paragraphs, and each of them has questions
# SQuAD's `answers` as JSON, Python or pandas writes it into a CSV cell.
_WRITTEN_OBJECT = re.compile(r"\[?\s*\{\s*[\"'](?:text|answer_start)[\"']\s*:")
_WRITTEN_TEXTS = re.compile(
    rf"[\"']text[\"']\s*:\s*(?:array\()?(\[(?:\s*(?:{STRING.pattern})\s*,?)*\s*\]|{STRING.pattern})"
)
_WRITTEN_START = re.compile(r"[\"']answer_start[\"']\s*:\s*(?:array\()?\[?\s*(\d+)")


def is_squad(table: Table, columns: Columns) -> bool:
    """Return whether the table has SQuAD's nesting, or its passages and answer objects."""
    first = table.rows[0] if table.rows else {}
    if any(isinstance(first.get(nest), list) for nest in NESTS) and not columns.question:
        return not find_column(table, ["question"])
    cell = first.get("answers")
    is_object = isinstance(cell, dict) or (isinstance(cell, str) and _WRITTEN_OBJECT.match(cell))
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
        blank = dict.fromkeys(chain.from_iterable(rows))
        unit = "question" if nest == "qas" else "paragraph"
        table = Table(table.name, list(blank), [blank | row for row in rows], unit=unit)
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

    def read_row(row: dict[str, Any]) -> Problem:
        passage, question = column_text(row, passage_column), question_text(row, layout)
        if not passage:
            raise UserError(f"the passage in '{passage_column}' is empty")
        answers, start = _answers(row.get(layout.answer or ""), layout.answer or "")
        answers += distinct_texts(row[alias_column], alias_column) if alias_column else ()
        if (need_answers or cuts) and not answers:
            raise UserError(f"the answer in '{layout.answer}' is empty")
        evidence = _evidence(passage, answers, start)
        if cuts and evidence is None:
            raise UserError(
                f"the passage does not hold the answer {answers[0]!r:.60}, so it has no such "
                "sentence; set `data.passages: whole`"
            )
        text = f"Passage: {evidence if cuts else passage}\nQuestion: {question}"
        answer, *aliases = [*dict.fromkeys(answers)] or [""]
        title = column_text(row, title_column)
        return Problem(
            id=column_text(row, layout.id) or question_id(text),
            question=text,
            answer=answer or None,
            solution=column_text(row, layout.solution) or evidence or answer or None,
            aliases=tuple(aliases),
            supporting_ids=(question_id(passage),),
            supporting_titles=(title,) if title else (),
        )

    if layout.answer and (need_answers or cuts):
        table = _answerable(table, layout.answer)
    return read_rows(table, columns, read_row, drop_unusable=False)


def _answerable(table: Table, column: str) -> Table:
    def is_impossible(row: dict[str, Any]) -> bool:
        cell = row[column]
        is_object = isinstance(cell, dict) or _WRITTEN_OBJECT.match(str(cell))
        return row.get("is_impossible") is True or bool(is_object and _has_no_text(cell))

    kept = [index for index, row in enumerate(table.rows) if not is_impossible(row)]
    if not kept:
        raise UserError(f"{table.name}: none of its questions has an answer in '{column}'")
    if dropped := len(table.rows) - len(kept):
        logger.warning(
            "%s: left out %d of %d questions, which have no answer in their passage",
            *(table.name, dropped, len(table.rows)),
        )
    numbers = [table.numbers[index] if table.numbers else index + 1 for index in kept]
    return replace(table, rows=[table.rows[index] for index in kept], numbers=numbers)


def _has_no_text(cell: Any) -> bool:
    if isinstance(cell, dict):
        return cell.get("text") == []
    return any(re.fullmatch(r"\[\s*\]", texts) for texts in _WRITTEN_TEXTS.findall(str(cell)))


def _answers(cell: Any, column: str) -> tuple[tuple[str, ...], int]:
    """Return the accepted answers, and where the first one is said to start."""
    if isinstance(cell, str) and _WRITTEN_OBJECT.match(cell.strip()):
        lists = (t if t.startswith("[") else f"[{t}]" for t in _WRITTEN_TEXTS.findall(cell))
        texts = tuple(text for written in lists for text in distinct_texts(written, column))
        return texts, int(found[1]) if (found := _WRITTEN_START.search(cell)) else 0
    if isinstance(cell, list) and cell and all(isinstance(item, dict) for item in cell):
        cell = {key: [item.get(key) for item in cell] for key in ("text", "answer_start")}
    if not isinstance(cell, dict):
        answers = distinct_texts(cell, column)
        for answer in answers:
            refuse_spreadsheet_error(answer)
        return answers, 0
    starts = cell.get("answer_start")
    start = starts[0] if isinstance(starts, list) and starts else starts
    return distinct_texts(cell.get("text"), column), start if isinstance(start, int) else 0


def _evidence(passage: str, answers: tuple[str, ...], start: int) -> str | None:
    """Return the sentence that holds an answer, at its mention that is nearest to `start`.

    Trimming a passage or changing its line ends moves the mention by a few characters. Without a
    stated start, the first mention as a whole word counts.
    """
    for answer in answers:
        word = re.escape(answer)
        for pattern in (word,) if start else (rf"(?<!\w){word}(?!\w)", word):
            if found := list(re.finditer(pattern, passage, 0 if start else re.IGNORECASE)):
                nearest = min(found, key=lambda mention: abs(mention.start() - start))
                return sentences_around(passage, *nearest.span())
    return None
