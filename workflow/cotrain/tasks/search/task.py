"""Questions with short answers that have to be looked up. A method may also try without."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial

from cotrain.core.examples import Example
from cotrain.core.play import Episode
from cotrain.core.problem import Problem
from cotrain.core.roles import Voice
from cotrain.core.tags import format_solution, last_block
from cotrain.core.turns import Turn
from cotrain.data.multiple_choice import has_choices, to_multiple_choice
from cotrain.data.table import Table
from cotrain.errors import UserError
from cotrain.evaluation.responses import ANSWERS
from cotrain.evaluation.scores import Metric, accuracy_names
from cotrain.grading.short_answers import f1
from cotrain.store.parquet import Row
from cotrain.tasks.answers.metrics import Graded, measure_verdicts
from cotrain.tasks.answers.reading import ReadingTask
from cotrain.tasks.base import ReadOptions
from cotrain.tasks.lessons import Examples, Lesson, counted
from cotrain.tasks.search.dialogue import Dialogue
from cotrain.tasks.search.metrics import GRADED_SCHEMA, SCHEMA, measure
from cotrain.tasks.search.passages import REASONER, listed
from cotrain.tasks.search.questions import to_questions
from cotrain.tasks.search.tutor import Tutor
from cotrain.tasks.text_task import transcript

log = logging.getLogger(__name__)


class QaTask(ReadingTask):
    needs = ("corpus",)
    offers = ("grades", "corpus", "solutions", "answers")
    layout = "qa"
    schema, graded_schema = SCHEMA, GRADED_SCHEMA
    lead_role = REASONER
    prompt = "Answer in a few words inside <answer> </answer>.\n\nQuestion: {question}\n"

    @staticmethod
    def problems(table: Table, options: ReadOptions) -> list[Problem]:
        columns, need_answers = options.columns, options.need_answers
        if has_choices(table, columns):
            return to_multiple_choice(table, columns, need_answers)
        return to_questions(table, columns, need_answers, options.check_answers)

    def voices(self, roles: Collection[str], stepwise: bool = False) -> dict[str, Voice]:
        return {r: replace(v, like=REASONER) for r, v in super().voices(roles, stepwise).items()}

    def answer(self, problem: Problem, response: str, truncated: bool = False) -> str | None:
        return last_block(response, "answer")

    def demonstration(self, problem: Problem) -> str | None:
        return problem.answer and format_solution("", problem.answer)

    async def search(self, episode: Episode, query: str, count: int = 3) -> str:
        """Search for one rollout, which records it, and return the passages as a numbered list."""
        return listed(await Dialogue.of(episode).search(query, count))

    def record(self, episode: Episode, response: Turn) -> Row:
        dialogue, turns = Dialogue.of(episode), episode.turns
        own = [{"role": r, "answer": dialogue.answers.get(r)} for r in dialogue.answering_roles]
        return dialogue.counts() | {
            "final_answer": self.answer(episode.problem, response.text),
            "answers": own,
            "turns": transcript(turns),
            "queries": [search.query for search in dialogue.searches],
            "passages": list(map(asdict, dialogue.passages)),
            "cut_documents": sum(bool(turn.notes.get("cut_document")) for turn in turns),
            "truncated": any(turn.completion.finish == "length" for turn in turns),
        }

    def graded(self, rows: Sequence[Row], problems: Mapping[str, Problem]) -> list[Row]:
        # A stored dialogue may have its final answer and no text.
        rows = [{"text": f"<answer>{row['final_answer'] or ''}</answer>"} | row for row in rows]
        return [
            row | {"f1": float(f1(row["final_answer"], problems[row["problem_id"]].answers))}
            for row in super().graded(rows, problems)
        ]

    def compared_metrics(self, role: str, samples: int, judged: int | None) -> set[str]:
        names = {"em", "f1", "retrieval_recall", "answer_recall", *accuracy_names(samples)}
        names |= {
            *("no_answer_rate", "truncation_rate"),
            *[f"majority@{samples}"] * (samples > 1),
            *["retry_accuracy"] * (judged is not None),
        }
        return {"own_f1", *(names if role == self.lead_role else ())}

    def metrics(self, rows: Sequence[Row], problems: Mapping[str, Problem]) -> Iterable[Metric]:
        yield from measure([row for row in rows if row["kind"] in ANSWERS], problems)
        yield from measure_verdicts([Graded.of(row, problems) for row in rows], REASONER)

    def tutor(self, problem: Problem, titles: Mapping[str, str]) -> Tutor:
        """Return who writes the demonstrations. `titles` are those of passages, by id."""
        by_id = [titles[name] for name in problem.supporting_ids if name in titles]
        return Tutor(problem, by_id or problem.supporting_titles)

    def examples(self, lesson: Lesson) -> tuple[list[Example], dict[str, int]]:
        """Demonstrate training problems in order, until the usable dialogues fill all steps."""
        if lesson.titles is None:
            return super().examples(lesson)
        problems, tutor_of = lesson.problems, partial(self.tutor, titles=lesson.titles)
        wanted, first = lesson.wanted or len(problems), next(iter(lesson.roles))
        examples: Examples = {role: [] for role in lesson.roles}
        tried = usable = 0
        while usable < wanted and (batch := problems[tried : tried + wanted]):
            found = tutored(lesson, batch, tutor_of)
            for role, own in found.items():
                examples[role] += own
            tried += len(batch)
            usable += sum(len(example.ids) <= lesson.max_length for example in found[first])
        if not (grounded := len(examples[first])):
            raise UserError(
                f"sft: no search led to the answer of any of {tried} training problems; "
                "check that the corpus belongs to them, or set sft to null"
            )
        if 2 * grounded < tried:
            log.warning(
                "sft: searches led to the answer of only %d of %d training problems; "
                "check that the corpus belongs to them, or raise top_k or search_turns",
                *(grounded, tried),
            )
        rows, counts = counted(examples)
        left = {
            "dropped_ungrounded": tried - grounded,
            "problems_not_needed": len(problems) - tried,
        }
        return rows, counts | left


def tutored(
    lesson: Lesson, problems: Sequence[Problem], tutor_of: Callable[[Problem], Tutor]
) -> Examples:
    """Demonstrate with real searches, and drop a dialogue whose answer they do not justify."""

    def is_sound(branch: Episode) -> bool:
        dialogue = Dialogue.of(branch)
        answered = all(role in dialogue.answers for role in dialogue.answering_roles[:1])
        return answered and branch.info["tutor"].is_grounded(dialogue.searches)

    branches = lesson.demonstrations(problems, lambda problem: {"tutor": tutor_of(problem)})
    return lesson.rows_of(filter(is_sound, branches), end_turns=False)
