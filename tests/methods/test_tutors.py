from collections import Counter

import pytest

from cotrain.config.data import Facts
from cotrain.core.passages import Passage
from cotrain.core.problem import Problem
from cotrain.errors import UserError
from cotrain.tasks.lab.facts import FactsTask
from cotrain.tasks.search.dialogue import Search
from cotrain.tasks.search.task import QaTask
from cotrain.tasks.search.tutor import support_recall

FILM = Passage("7", "Rain (film)", "Rain is a film. It was made by Ada Moor. It flopped.")
MAKER = Passage("8", "Ada Moor", "Ada Moor is a director. She was born in Ulm.")
OTHER = Passage("9", "Ulm", "Ulm is a town.")
QUESTION = "Where was the maker of Rain born?"


def tutor(answer="Ulm", **support):
    problem = Problem("p", QUESTION, answer, **support)
    return QaTask().tutor(problem, {"7": FILM.title, "8": MAKER.title})


@pytest.mark.parametrize(
    "support", [{"supporting_ids": ("8", "7")}, {"supporting_titles": (MAKER.title, FILM.title)}]
)
def test_a_name_is_looked_up_only_once_it_has_been_read(support):
    guide, searches = tutor(**support), []
    for query, found in (("Rain", [OTHER, FILM]), ("Ada Moor", [MAKER])):
        assert guide.move(searches, "").query == query and not guide.is_grounded(searches)
        searches.append(Search(query, found))
    assert guide.move(searches, "").answer == "Ulm" and guide.is_grounded(searches)
    assert guide.gist([FILM, MAKER]) == "It was made by Ada Moor. She was born in Ulm."
    assert support_recall([FILM, FILM, OTHER], guide.problem) == 0.5
    by_title = 0.5 if "supporting_titles" in support else None
    assert support_recall([Passage(None, FILM.title, "")], guide.problem) == by_title


def test_a_failed_search_is_followed_by_the_question_and_then_given_up():
    guide, searches = tutor(supporting_ids=("7", "8")), [Search("Rain", [OTHER])]
    assert guide.move(searches, "").query == QUESTION
    searches.append(Search(QUESTION, [OTHER]))
    assert guide.move(searches, "").query is None and not guide.is_grounded(searches)


def test_without_supporting_passages_those_with_the_answer_stand_in():
    guide = tutor()
    assert guide.move([], "").query == QUESTION
    assert guide.choose([FILM, OTHER]) == [OTHER]
    assert guide.move([Search(QUESTION, [OTHER])], "").answer == "Ulm"


def test_yes_needs_every_supporting_passage():
    guide = tutor("yes", supporting_ids=("7", "8"))
    assert [guide.is_grounded([Search("", found)]) for found in ([FILM], [FILM, MAKER])] == [0, 1]


def test_the_labs_answers_stand_in_the_corpus_and_no_split_shares_a_person():
    corpus, splits = FactsTask(Facts()).world({"test": 2000, "validation": 0.01}, seed=0)
    facts = {(passage.text.split()[2], passage.title): passage for passage in corpus}
    assert [len(splits[name]) for name in ("test", "validation", "train")] == [2000, 144, 12256]
    people = {}
    for split, problems in splits.items():
        for problem in problems:
            *kinds, value = problem.question.removesuffix("?").split(" of ")
            for kind, passage_id in zip(reversed(kinds), problem.supporting_ids, strict=True):
                assert people.setdefault(value, split) == split
                passage = facts[kind, value]
                assert passage.id == passage_id
                value = passage.text.removeprefix(f"{value} {kind} ")
            assert value == problem.answer
    assert max(Counter(problem.answer for problem in splits["test"]).values()) < 0.07 * 2000


def test_too_few_people_for_the_splits():
    with pytest.raises(UserError, match="cannot split 24 problems"):
        FactsTask(Facts(people=6)).world({"test": 16, "validation": 4}, seed=0)
