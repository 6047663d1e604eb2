"""Fixed train, validation and test splits that share no question."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby, islice
from operator import itemgetter

from cotrain.core.problem import Problem
from cotrain.data.ids import content_order, with_unique_ids
from cotrain.errors import UserError

Splits = dict[str, list[Problem]]
Report = dict[str, int]

SPLITS = ("train", "validation", "test")
# The first of a pair gives up what the two share. Test comes first so that nothing counts twice.
OVERLAPS = (("train", "test"), ("validation", "test"), ("train", "validation"))
REPORT_KEYS = (
    "read",
    *SPLITS,
    "duplicates",
    "conflicting_answers",
    "overlap_train_test",
    "overlap_train_validation",
    "overlap_validation_test",
    "without_solution",
    "without_gold",
    "train_without_gold",
)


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
    pool = splits["train"]
    splits |= _cut_articles(pool, counts, seed) if by_article else _cut(pool, counts)
    splits = _with_ids_apart(splits)
    return splits, _report(list(chain(*given.values())), splits, removed)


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
    splits = _with_ids_apart(splits)
    return splits, _report(list(chain(*given.values())), splits, removed)


def held_out(given: Splits, seen: Sequence[Problem], seed: int) -> tuple[list[Problem], Report]:
    """An extra evaluation set: the test split, or else everything, without what training saw."""
    read = given["test"] if "test" in given else list(chain(*given.values()))
    distinct = _distinct(read, seed)
    problems = with_unique_ids(_without(distinct, seen))
    if not problems:
        raise UserError(
            f"an evaluation set has no problems: all {len(distinct)} are training problems"
        )
    removed = {
        "duplicates": len(read) - len(distinct),
        "overlap_train_test": len(distinct) - len(problems),
    }
    return problems, _report(read, {"test": problems}, removed)


def _disjoint(given: Splits, seed: int) -> tuple[Splits, Report]:
    """Each question once, and how many were removed for each cause."""
    splits = {name: _distinct(problems, seed) for name, problems in given.items()}
    removed = {"duplicates": sum(len(given[name]) - len(splits[name]) for name in given)}
    for loser, keeper in OVERLAPS:
        if loser in splits and keeper in splits:
            kept = _without(splits[loser], splits[keeper])
            removed[f"overlap_{loser}_{keeper}"] = len(splits[loser]) - len(kept)
            splits[loser] = kept
    for name, problems in splits.items():
        if not problems:
            cause = "all its questions are in a held-out split" if given[name] else "none was given"
            raise UserError(f"the {name} split has no problems: {cause}")
    return splits, removed


def _question_key(problem: Problem) -> str:
    if problem.tests:  # in code, case and spacing have meaning
        return problem.question
    # Not NFKC, which would make x² and x2 the same question.
    return " ".join(unicodedata.normalize("NFC", problem.question).casefold().split())


def _with_train(given: Splits) -> Splits:
    """A source without a train split has its test split, or else its only one, as the pool."""
    pool = next((name for name in ("train", "test", "validation") if name in given), "train")
    return {"train": given.get(pool, [])} | {name: given[name] for name in given if name != pool}


def _by_question(problems: Iterable[Problem], seed: int = 0) -> Iterator[list[Problem]]:
    """Each question's copies, shuffled by hash: no row order or library version can change it."""
    hashed = [
        (hashlib.sha256(f"{seed}:{_question_key(problem)}".encode()).digest(), problem)
        for problem in problems
    ]
    hashed.sort(key=itemgetter(0))
    for _, copies in groupby(hashed, itemgetter(0)):
        yield [problem for _, problem in copies]


def _distinct(problems: Iterable[Problem], seed: int) -> list[Problem]:
    return [_best_copy(copies) for copies in _by_question(problems, seed)]


def _gold(problem: Problem) -> str | tuple[str, ...] | None:
    return problem.tests or problem.answer


def _best_copy(copies: list[Problem]) -> Problem:
    """One with the most common answer, and with a solution if there is one."""
    if len(copies) == 1:
        return copies[0]
    votes = Counter(_gold(copy) for copy in copies if copy.has_gold)
    return min(
        copies, key=lambda copy: (-votes[_gold(copy)], not copy.solution, content_order(copy))
    )


def _without(problems: Iterable[Problem], others: Iterable[Problem]) -> list[Problem]:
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


def _cut(pool: list[Problem], counts: dict[str, int]) -> Splits:
    rest = iter(pool)
    cut = {name: list(islice(rest, count)) for name, count in counts.items()}
    return cut | {"train": list(rest)}


def _cut_articles(pool: list[Problem], counts: dict[str, int], seed: int) -> Splits:
    sizes = Counter(map(_article, pool))
    order = iter(sorted(sizes, key=lambda name: hashlib.sha256(f"{seed}:{name}".encode()).digest()))
    places: dict[str, str] = {}
    for split, lacking in counts.items():
        while lacking > 0 and (article := next(order, None)) is not None:
            places[article] = split
            lacking -= sizes[article]
    if len(places) == len(sizes):
        raise UserError(
            f"the held-out splits take all {len(sizes)} articles, since none is divided; "
            "lower `data.test_size` or `data.validation_size`, or add articles"
        )
    return {
        split: [problem for problem in pool if places.get(_article(problem), "train") == split]
        for split in (*counts, "train")
    }


def _article(problem: Problem) -> str:
    """Return the passage's title. A passage without one is an article by itself."""
    return (problem.supporting_titles or problem.supporting_ids)[0]


def _with_ids_apart(splits: Splits) -> Splits:
    """Files often number their rows alike. Test problems have the first claim on an id."""
    renamed = iter(with_unique_ids([problem for name in SPLITS[::-1] for problem in splits[name]]))
    apart = {name: list(islice(renamed, len(splits[name]))) for name in SPLITS[::-1]}
    return {name: apart[name] for name in SPLITS}


def _report(read: list[Problem], splits: Splits, removed: Report) -> Report:
    answers = (set(map(_gold, copies)) - {None} for copies in _by_question(read))
    return {
        **dict.fromkeys(REPORT_KEYS, 0),
        **{name: len(problems) for name, problems in splits.items()},
        **removed,
        "read": len(read),
        "conflicting_answers": sum(len(distinct) > 1 for distinct in answers),
        "without_solution": sum(not problem.solution for problem in chain(*splits.values())),
        "without_gold": sum(not problem.has_gold for problem in chain(*splits.values())),
        "train_without_gold": sum(not problem.has_gold for problem in splits.get("train", ())),
    }
