"""Fixed train, validation and test splits that share no question.

Copies are kept once, with their most common answer, unless their system messages or preference
pairs differ, or both their answers and their further columns do. If answers tie, or differ along
with the question's case, each is kept.
"""

import hashlib
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice
from operator import itemgetter
from statistics import multimode
from string import ascii_uppercase as LETTERS

from cotrain.core.problem import HIDDEN_TEXT, PROVED, Problem
from cotrain.data.ids import content_order, with_unique_ids
from cotrain.errors import UserError

Splits = dict[str, list[Problem]]
Report = dict[str, int]

SPLITS = ("train", "validation", "test")
# The first of a pair gives up what the two share. Test comes first so that nothing counts twice.
OVERLAPS = (("train", "test"), ("validation", "test"), ("train", "validation"))


def make_splits(
    given: Splits, *, validation_size: float, test_size: float, seed: int, by_article: bool = False
) -> tuple[Splits, Report]:
    """Keep the given held-out splits and cut the missing ones off train.

    A size is a count, or below 1 a share of the distinct problems that there are to cut from.
    With `by_article`, a split takes whole articles until it has that many problems.
    """
    given = _with_train(given)
    splits, removed = _disjoint(given, seed)
    sizes = {"test": test_size, "validation": validation_size}
    counts = _counts(len(splits["train"]), {n: sizes[n] for n in sizes if n not in splits})
    cut = _cut(splits["train"], counts, seed, _article if by_article else _question_key)
    return _with_ids_apart(splits | cut), _report(given, splits | cut, removed)


def merge(parts: Mapping[str, Splits], seed: int) -> tuple[Splits, Report]:
    """Mix prepared sets, split by split. Nothing that any of them holds out is trained on."""
    given = {
        split: [
            replace(problem, id=f"{name}/{problem.id}", subset=problem.subset or name)
            for name, part in parts.items()
            for problem in part[split]
        ]
        for split in SPLITS
    }
    splits, removed = _disjoint(given, seed)
    return _with_ids_apart(splits), _report(given, splits, removed)


def held_out(given: Splits, seen: Sequence[Problem], seed: int) -> tuple[list[Problem], Report]:
    """Return a further test set: the test split, or else all, without what training saw."""
    read = given["test"] if "test" in given else list(chain(*given.values()))
    distinct = _distinct(read, seed)
    problems = with_unique_ids(without_questions(distinct, seen))
    if not problems:
        raise UserError("an evaluation set has no problems other than training problems")
    removed = {"overlap_train_test": len(distinct) - len(problems)}
    return problems, _report({"test": read}, {"test": problems}, removed)


def _disjoint(given: Splits, seed: int) -> tuple[Splits, Report]:
    """Remove duplicates and overlaps, and count the overlaps."""
    splits = {name: _distinct(problems, seed) for name, problems in given.items()}
    removed = {}
    for loser, keeper in OVERLAPS:
        if loser in splits and keeper in splits:
            kept = without_questions(splits[loser], splits[keeper])
            removed[f"overlap_{loser}_{keeper}"] = len(splits[loser]) - len(kept)
            splits[loser] = kept
    for name, problems in splits.items():
        if not problems:
            cause = "all its questions are in a held-out split" if given[name] else "none was given"
            raise UserError(f"the {name} split has no problems: {cause}")
    return splits, removed


def _wording(problem: Problem) -> str:
    """Return the question, whatever its spacing and the order of its choices."""
    chat = "".join(f"{text}\n" for speaker, text in problem.messages if speaker != "system")
    chat += str(problem.columns.get(HIDDEN_TEXT, ""))
    if problem.answer == PROVED:
        return " ".join(problem.question.split())
    if problem.tests:  # in code, spacing has meaning
        return chat + problem.question
    stem = chat + problem.question.rsplit("\n", len(problem.choices))[0]
    # Not NFKC, which would make x² and x2 the same question.
    parts = (unicodedata.normalize("NFC", text) for text in (stem, *problem.choices))
    stem, *choices = (" ".join(part.split()) for part in parts)
    return "\n".join([stem, *sorted(choices, key=str.casefold)])


def _question_key(problem: Problem) -> str:
    """Return what the problems that must stay in one split have in common."""
    has_case = problem.tests or problem.answer == PROVED
    return _wording(problem) if has_case else _wording(problem).casefold()


def _with_train(given: Splits) -> Splits:
    """Give a source without a train split its test split, or its only one, as the pool."""
    pool = next((name for name in ("train", "test", "validation") if name in given), "train")
    return {"train": given.get(pool, [])} | {name: given[name] for name in given if name != pool}


def _grouped(
    problems: Iterable[Problem], seed: int = 0, key: Callable[[Problem], str] = _question_key
) -> Iterator[list[Problem]]:
    """Yield the groups shuffled by hash, which no row order or library version can change."""
    hashed = [(hashlib.sha256(f"{seed}:{key(p)}".encode()).digest(), p) for p in problems]
    hashed.sort(key=itemgetter(0))
    for _, group in groupby(hashed, itemgetter(0)):
        yield [problem for _, problem in group]


def _distinct(problems: Iterable[Problem], seed: int) -> list[Problem]:
    kept = []
    for alike in _grouped(problems, seed):
        variant = partial(_variant, golds=len({_gold(p) for p in alike if p.has_gold}))
        variants = _grouped(alike, key=variant) if alike[1:] else [alike]
        kept += [problem for copies in variants for problem in _best_copies(copies)]
    return kept


def _variant(problem: Problem, golds: int) -> str:
    """Return what sets apart problems with one question, which have so many different answers.

    Unless they agree on one, a further column such as a table may be part of what they ask.
    """
    system = [text for speaker, text in problem.messages if speaker == "system"]
    columns = golds != 1 and sorted(problem.columns.items())
    return repr([system, problem.chosen, problem.rejected, columns, golds or problem.solution])


def _gold(problem: Problem) -> str | tuple[str, ...] | None:
    if problem.choices and problem.answer:
        return problem.choices[LETTERS.index(problem.answer)]
    return problem.tests or problem.answer


def _best_copies(copies: list[Problem]) -> list[Problem]:
    """Keep one copy for each answer that no other outvotes, with a solution if there is one.

    Only copies in the same case vote against each other, since CO is not Co.
    """
    if len(copies) == 1:
        return copies
    copies.sort(key=lambda copy: (not copy.solution, content_order(copy)))
    winners: set[str | tuple[str, ...] | None] = set()
    for alike in _grouped(copies, key=_wording):
        winners.update(multimode(_gold(copy) for copy in alike if copy.has_gold))
    best = {_gold(copy): copy for copy in reversed(copies) if _gold(copy) in winners}
    return list(best.values()) or copies[:1]


def without_questions(problems: Iterable[Problem], others: Iterable[Problem]) -> list[Problem]:
    questions = set(map(_question_key, others))
    return [problem for problem in problems if _question_key(problem) not in questions]


def _counts(pool: int, sizes: dict[str, float]) -> dict[str, int]:
    counts = {name: round(size * pool if size < 1 else size) for name, size in sizes.items()}
    settings = {name: f"`data.{name}_size` ({size})" for name, size in sizes.items()}
    for name, count in counts.items():
        if count < 1:
            raise UserError(
                f"{settings[name]} takes none of the {pool} distinct problems; "
                "raise it, or give a count"
            )
    if sum(counts.values()) >= pool:
        raise UserError(
            f"none of the {pool} distinct problems is left to train on; "
            f"lower {' or '.join(settings.values())}, or add problems"
        )
    return counts


def _cut(
    pool: list[Problem], counts: dict[str, int], seed: int, key: Callable[[Problem], str]
) -> Splits:
    """Fill each held-out split with whole groups of problems that have the same `key`."""
    groups, places = _grouped(pool, seed, key), dict[int, str]()
    for split, count in counts.items():
        goal = len(places) + count
        while len(places) < goal and (group := next(groups, None)):
            places |= dict.fromkeys(map(id, group), split)
    if len(places) == len(pool):
        raise UserError(
            "the held-out splits take all problems, since no article or question is divided; "
            "lower `data.test_size` or `data.validation_size`, or add problems"
        )
    return {
        split: [problem for problem in pool if places.get(id(problem), "train") == split]
        for split in (*counts, "train")
    }


def _article(problem: Problem) -> str:
    """Return the passage's title. A passage without one is an article by itself."""
    return (problem.supporting_titles or problem.supporting_ids)[0]


def _with_ids_apart(splits: Splits) -> Splits:
    """Make ids unique across splits, which files often number alike. Test keeps its own."""
    renamed = iter(with_unique_ids([problem for name in SPLITS[::-1] for problem in splits[name]]))
    apart = {name: list(islice(renamed, len(splits[name]))) for name in SPLITS[::-1]}
    return {name: apart[name] for name in SPLITS}


def _report(given: Splits, splits: Splits, removed: Report) -> Report:
    read, kept = list(chain(*given.values())), list(chain(*splits.values()))
    answers = (set(map(_gold, copies)) - {None} for copies in _grouped(read))
    return {
        "read": len(read),
        **{name: len(splits.get(name, ())) for name in SPLITS},
        "duplicates": len(read) - len(kept) - sum(removed.values()),
        "conflicting_answers": sum(len(distinct) > 1 for distinct in answers),
        **{f"overlap_{a}_{b}": removed.get(f"overlap_{a}_{b}", 0) for a, b in OVERLAPS},
        "without_solution": sum(not problem.solution for problem in kept),
        "without_gold": sum(not problem.has_gold for problem in kept),
        "train_without_gold": sum(not problem.has_gold for problem in splits.get("train", ())),
    }
