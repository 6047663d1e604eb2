"""ProcessBench's measure: does the evaluator name a solution's first wrong step, or see none?"""

from collections.abc import Iterator, Sequence
from statistics import harmonic_mean
from typing import NamedTuple

from cotrain.core.tags import EVALUATOR
from cotrain.evaluation.scores import Metric, class_rate, joined, share_of


class Reviewed(NamedTuple):
    problem_id: str
    steps: int
    first_error: int | None
    verdicts: Sequence[bool]
    was_read: bool = True  # unless the evaluator's prompt filled its context

    @property
    def found(self) -> bool:
        """Return whether it names the first error. Without one verdict a step, that is a miss."""
        named = next((place for place, right in enumerate(self.verdicts) if not right), None)
        return len(self.verdicts) == self.steps and named == self.first_error


def first_errors(reviewed: Sequence[Reviewed]) -> Iterator[Metric]:
    problems = [item.problem_id for item in reviewed]
    if not (reviewed := [item for item in reviewed if item.was_read]):
        return
    agreement = [(item.problem_id, len(item.verdicts) == item.steps) for item in reviewed]
    yield share_of(EVALUATOR, "step_count_agreement", agreement)
    rates = []
    for sound, name in ((False, "first_error_accuracy"), (True, "no_error_accuracy")):
        if hits := [(r.problem_id, r.found) for r in reviewed if (r.first_error is None) is sound]:
            rates.append(class_rate(EVALUATOR, name, hits, problems))
    yield from rates
    if len(rates) == 2:
        a, b = (rate.value for rate in rates)
        slopes = [2 * (other / (a + b)) ** 2 if a + b else 0 for other in (b, a)]
        f1 = harmonic_mean([a, b])
        yield joined("first_error_f1", f1, list(zip(rates, slopes, strict=True)))
