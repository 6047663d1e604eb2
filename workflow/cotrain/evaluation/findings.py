"""What a study's tables say, in sentences."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from typing import Any

import pandas as pd

from cotrain.config.study import START
from cotrain.core.rewards import is_reward
from cotrain.core.tags import EVALUATOR, EXECUTOR
from cotrain.evaluation.intervals import Interval
from cotrain.evaluation.learning import unlearned
from cotrain.evaluation.parts import is_task_type
from cotrain.evaluation.scores import GAIN
from cotrain.evaluation.summary import IN_AN_ENVIRONMENT, TITLES
from cotrain.evaluation.tables import ON_START, answered_sets

MOST_ARMS_IN_ALL_PAIRS = 6  # beyond this, each arm is set against the first alone
UNDETECTED = "shows no detectable difference"
JUDGING = {"balanced_accuracy": "balanced accuracy", "first_error_f1": "first-error F1"}


@dataclass(frozen=True)
class Findings:
    metrics: pd.DataFrame
    comparisons: pd.DataFrame
    alarms: pd.DataFrame
    selection: dict[str, tuple[int, Interval]]  # by arm: n, and best-of-n minus majority vote
    has_trends: bool = True
    unseeded: Collection[str] = ()  # the arms whose seeds all have the same weights
    starts: Mapping[str, Mapping[str, object]] = field(default_factory=dict)  # by arm and role
    claims: Sequence[str] = ()  # a sentence on each
    runs: pd.DataFrame | None = None
    worlds: int = 0  # of the lab model
    test_questions: Mapping[str, str] = field(default_factory=dict)  # by arm that trained on any
    description: str | None = None
    doubts: Sequence[str] = ()  # about an evaluator's robustness

    def table(self) -> pd.DataFrame:
        topics = {
            "About": iter(filter(None, [self.description])),
            "Scope": self._scope(),
            "Claims": iter(self.claims),
            "Not held out": self._not_held_out(),
            "Collapses": self._collapses(),
            "Not compared": self._not_compared(),
            "Warnings": self._warnings(),
            "Between arms": self._between_arms(),
            "Against the start": self._against_start(),
            "Evaluators": self._evaluators(),
            "Audit": iter(self.doubts),
        }
        rows = [(topic, sentence) for topic, sentences in topics.items() for sentence in sentences]
        return pd.DataFrame(rows, columns=["topic", "text"])

    @property
    def _arms(self) -> list[str]:
        return list(self.metrics.arm.unique())

    @property
    def _unlearned(self) -> list[tuple[str, str]]:
        return unlearned(self.alarms, self.metrics.seed.nunique())

    def _scope(self) -> Iterator[str]:
        once = [arm for arm in self._arms if arm in self.unseeded]
        if (seeds := self.metrics.seed.nunique()) == 1:
            yield (
                "This study has one seed only. Its intervals cover the choice of problems, and "
                "another run of the same training could fall outside them."
            )
        elif not once:
            yield f"Each arm ran with {seeds} seeds, and intervals cover both seeds and problems."
        else:
            yield (
                f"All {seeds} seeds of {' and '.join(once)} have the same weights, and count as "
                "one. No interval covers how the training of those weights would vary."
            )
            if len(once) < len(self._arms):
                yield f"Each other arm was trained with {seeds} seeds, which its intervals cover."
        if 0 < self.worlds < seeds:
            shared = "one lab model" if self.worlds == 1 else f"{self.worlds} worlds of the lab"
            yield f"The seeds share {shared}, and the intervals cover no other."
        yield (
            "Differences are on test problems unless stated, in percentage points with 95% "
            "intervals. About one in twenty excludes zero by chance."
        )
        if any(map(is_reward, self.comparisons.metric)):
            yield "Rewards are in their own units, and compared only between arms with the same."

    def _not_held_out(self) -> Iterator[str]:
        for arm, dataset in self.test_questions.items():
            yield (
                f"{arm} trained on the test questions of {dataset}, without their answers, so its "
                "results there do not show how it does on new questions."
            )

    def _collapses(self) -> Iterator[str]:
        for arm, rows in self.runs.groupby("arm", sort=False) if self.runs is not None else ():
            own = rows[rows.metric == rows.metric.iloc[0]]
            if len(fallen := own[own.collapsed == "true"]):
                ends = ", ".join(
                    f"seed {r.seed} from {r.start:.3g} to {r.end:.3g}" for r in fallen.itertuples()
                )
                yield (
                    f"{len(fallen)} of {len(own)} runs of {arm} collapsed, and count in all means: "
                    f"{own.metric.iloc[0]} went in {ends}."
                )

    def _not_compared(self) -> Iterator[str]:
        for arm, role in self._unlearned:
            yield (
                f"The {role} of {arm} never learned, so its scores say nothing about the method, "
                "and are compared with no others. The warnings give the cause."
            )

    def _warnings(self) -> Iterator[str]:
        seeds = self.metrics.seed.nunique()
        for (arm, role, name), rows in self.alarms.groupby(["arm", "role", "warning"], sort=False):
            first = rows.iloc[0]
            where = f" in {len(rows)} of {seeds} seeds; in seed {first.seed}" if seeds > 1 else ""
            yield f"The {role} of {arm} set off '{name}'{where}: {first.detail}."
        if not self.has_trends:
            yield "The runs were too short to check for trends in reward, entropy or length."
        elif self.alarms.empty:
            yield "No run set off a warning."

    def _pairs(self) -> list[tuple[str, str]]:
        """Return the pairs of arms that get a sentence, each with its baseline first."""
        pairs = list(combinations(arms := self._arms, 2))
        return pairs[: len(arms) - 1] if len(arms) > MOST_ARMS_IN_ALL_PAIRS else pairs

    def _between_arms(self) -> Iterator[str]:
        for baseline, arm in self._pairs():
            (steps, tokens), (other_steps, other_tokens) = map(self._spent, (arm, baseline))
            effort = f"{steps:.0f} steps " + (
                "each" if steps == other_steps else f"against {other_steps:.0f}"
            )
            if tokens and other_tokens:
                effort += f", with {tokens / other_tokens:.1f} times the tokens"
            for dataset, clauses in self._clauses(arm, baseline, TITLES, "steps", "test"):
                text = f"{arm} against {baseline} on {dataset}, after {effort}: it {clauses}."
                if (steps or other_steps) and self._start_apart(arm, baseline):
                    text += " They differ in their starting weights too, and not only in training."
                    gains = {name + GAIN: f"gained {title}" for name, title in TITLES.items()}
                    if found := dict(self._clauses(arm, baseline, gains, "steps", "test")).get(
                        dataset
                    ):
                        text += f" From there, it {found}."
                yield text + self._at_equal_tokens(arm, baseline, dataset)

    def _start_apart(self, arm: str, baseline: str) -> bool:
        ours, theirs = (self.starts.get(name, {}) for name in (arm, baseline))
        pairs = [(role, role) for role in ours.keys() & theirs.keys() - {EVALUATOR}]
        firsts = zip(list(ours)[:1], list(theirs)[:1], strict=False)  # if they share no role
        return any(ours[own] != theirs[other] for own, other in pairs or firsts)

    def _at_equal_tokens(self, arm: str, baseline: str, dataset: str) -> str:
        if dataset in dict(self._clauses(arm, baseline, TITLES, "tokens", "test")):
            return ""  # they ended with equal tokens, so the sentence before says it all
        found = dict(self._clauses(arm, baseline, TITLES, "tokens", "validation"))
        if dataset not in found:
            return ""
        return (
            f" On validation problems, in rounds that end with equal tokens, it {found[dataset]}."
        )

    def _against_start(self) -> Iterator[str]:
        for arm in self._arms:
            for dataset, clauses in self._clauses(arm, START, TITLES, "steps", "test"):
                yield f"{arm} {clauses} on {dataset}."

    def _evaluators(self) -> Iterator[str]:
        answered, fixed = answered_sets(self.comparisons), {ON_START: "balanced accuracy"}
        for baseline, arm in self._pairs():
            for dataset, clauses in self._clauses(arm, baseline, JUDGING, "steps", "test"):
                if dataset not in answered:
                    yield f"On {dataset}, the evaluator of {arm} {clauses}, against {baseline}'s."
        for arm in self._arms:
            opening = f"Against its start, the evaluator of {arm}"
            for _, clauses in self._clauses(arm, START, fixed, "steps", "validation"):
                yield f"{opening} {clauses}, when both judge round 0's validation responses."
            for dataset, clauses in self._clauses(arm, START, JUDGING, "steps", "test"):
                own = ", when each judges its own round's generator" * (dataset in answered)
                yield f"{opening} {clauses} on {dataset}{own}."
            if arm in self.selection and (arm, EVALUATOR) not in self._unlearned:
                n, interval = self.selection[arm]
                clause = _clause(interval, "accuracy")
                yield f"In {arm}, the evaluator's best of {n} {clause}, against a majority vote."

    def _spent(self, arm: str) -> tuple[float, float]:
        runs = self.metrics[self.metrics.arm == arm].groupby("seed")
        return runs.step.max().mean(), runs.generated_tokens.max().mean()

    def _clauses(
        self, arm: str, baseline: str, titles: dict[str, str], basis: str, split: str
    ) -> Iterator[tuple[Any, str]]:
        """Yield, for each data set, what the arm does in each of these metrics."""
        table = self.comparisons
        pair = table[(table.arm == arm) & (table.baseline == baseline) & (table.basis == basis)]
        chosen = pair[(pair.split == split) & pair.metric.isin(titles)]
        chosen = chosen.loc[[not is_task_type(name) for name in chosen.dataset]]
        if titles is TITLES:  # an evaluator may have rewards too
            chosen = chosen[chosen.role != EVALUATOR]
        for dataset, rows in chosen.groupby("dataset", sort=False):
            named = titles | (IN_AN_ENVIRONMENT if EXECUTOR in set(rows.role) else {})
            clauses = [
                _clause(
                    Interval(row.delta, row.low, row.high),
                    named[row.metric],
                    is_reward(row.metric.removesuffix(GAIN)),
                )
                for row in rows.itertuples()
            ]
            yield dataset, clauses[0] + "".join(_after(*pair) for pair in pairwise(clauses))


def _after(before: str, clause: str) -> str:
    """Join a clause to the one before, without the opening words that they share."""
    if before.startswith(UNDETECTED) and clause.startswith(UNDETECTED):
        return f" or{clause.removeprefix(UNDETECTED)}"
    return f" and {clause.removeprefix('is ') if before.startswith('is ') else clause}"


def _clause(interval: Interval, title: str, unscaled: bool = False) -> str:
    """Describe a difference in percentage points, or else in the metric's own units."""
    scale, digits, unit = (1, ".3g", "") if unscaled else (100, ".1f", " points")
    value, low, high = (scale * part for part in interval)
    span = f"{low:+{digits}} to {high:+{digits}}"
    if low > 0 or high < 0:
        side = "ahead" if low > 0 else "behind"
        return f"is {abs(value):{digits}}{unit} {side} in {title} ({span})"
    return f"{UNDETECTED} in {title} ({value:+{digits}}; {span})"
