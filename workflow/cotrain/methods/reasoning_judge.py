"""How Think-RM and RM-R1 train a judge: SFT on a teacher's traces, and then GRPO on verdicts.

To train a generator, the frozen judge compares every two of a problem's G responses in both orders.
Let v be a judgement's grade in favour of the first, or else 1 or -1, which Think-RM divides by the
judgement's tokens; no verdict is 0. Then d_ij = (v_ij - v_ji) / 2, over the group's largest, and
A_i = (sum_j d_ij / G) / sqrt(sum_ij d_ij^2 / (2G(G - 1)) + 1e-6). If d_ij is a difference of
rewards, this is their standard score. The arm's own rewards are centred and added.
"""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import PositiveFloat, PositiveInt

from cotrain.core.play import Episode
from cotrain.core.problem import Problem
from cotrain.core.roles import Voice
from cotrain.core.schedule import Step
from cotrain.core.seeds import rng
from cotrain.core.tags import GENERATOR, JUDGE, TEACHER
from cotrain.core.turns import Turn
from cotrain.errors import UserError
from cotrain.methods.judging import PairJudge, pair_fields
from cotrain.methods.stages import Dataset, Stage, Tuning, Uses
from cotrain.tasks.answers.comparisons import (
    LETTERS,
    PAIR_SHOWN,
    Analysis,
    as_reader,
    false_quotes,
    read_letter,
)
from cotrain.tasks.text_task import TextTask

_VERDICT_ONLY = Voice(
    PAIR_SHOWN + "Which response is better? Put A or B inside <verdict> </verdict>.\n\n",
    "<verdict>",
    "</verdict>",
)


@dataclass(frozen=True)
class Trial:
    """A training pair in the order in which the judge sees it."""

    problem: Problem
    better_first: bool
    fields: dict[str, str]
    chance: random.Random


class ReasoningJudge(PairJudge):
    class Options(PairJudge.Options):
        teacher: Literal["model", "task", "none"] = "model"
        """Who writes the traces for SFT: the role `teacher`, or the data's column `analysis` and
        the lab's `task`. With `none`, there is no SFT."""
        reasons: bool = True
        """Without this, the judge gives its verdict at once, and SFT teaches the labels."""
        sft_pairs: PositiveInt | None = None
        """How many of the training pairs SFT takes. The default is all."""
        sft: Tuning = Tuning()
        rl: bool = True
        """Go on with rounds of GRPO."""
        votes: PositiveInt = 1
        """Sampled judgements whose majority is the verdict in evaluation. One alone is greedy."""
        temperature: PositiveFloat = 0.6
        """Of those votes, and of the judgements that reward a generator."""

    roles: tuple[str, ...] = (GENERATOR, JUDGE, TEACHER)
    teachers: tuple[str, ...] = (TEACHER,)
    trace_options: tuple[str, ...] = ()  # those of a subclass that its traces depend on

    def __init__(self, task: TextTask, samples: int, options: Any) -> None:
        super().__init__(task, samples, options)
        if not (self.trains_judge or options.rl):
            raise UserError("rl: a generator learns only in rounds, so leave this out")
        self._distils = self.trains_judge and options.teacher != "none"
        self._teacher = options.teacher if self._distils and options.reasons else None
        self.data_columns = task.analysis_columns if self._teacher == "task" else ()

    def reasoning_voice(self) -> Voice:
        raise NotImplementedError

    def formatted(self, analysis: Analysis) -> str:
        """Return reasons in the judge's format, up to its verdict."""
        raise NotImplementedError

    async def trace(self, episode: Episode, trial: Trial) -> str | None:
        """Return the judgement that SFT is to teach, if the teacher has a fit one."""
        raise NotImplementedError

    def tidied(self, judgement: str) -> str:
        """Return a teacher's reply in the judge's format. An endpoint is given no opening."""
        return judgement

    def read(self, judgement: str) -> float | None:
        """Return by how much the judgement prefers the first response."""
        return read_letter(judgement)

    def verdict(self, problem: Problem, prefers_first: bool) -> str:
        return LETTERS[not prefers_first]

    def reward(self, judgement: str, trial: Trial) -> float:
        raise NotImplementedError

    def judge_voice(self) -> Voice:
        return self.reasoning_voice() if self.options.reasons else _VERDICT_ONLY

    def voices(self) -> dict[str, Voice]:
        voices = super().voices()
        teacher = replace(voices[JUDGE], like=JUDGE, policy=TEACHER, plays="stages", learns=False)
        return voices | {TEACHER: teacher}

    def active_roles(self) -> tuple[str, ...]:
        return (*super().active_roles(), *self.teachers * (self._teacher == "model"))

    def has_rounds(self) -> bool:
        return bool(self.options.rl)

    def unread_options(self, round_: int) -> set[str]:
        unread = {"sft", "sft_pairs"}
        return unread | {"votes", *["temperature"] * self.trains_judge} if round_ else unread

    def stages(self) -> Mapping[str, Stage]:
        options = self.options
        read = "teacher", "reasons", "sft_pairs", *self.trace_options
        uses = Uses(self.teachers * (self._teacher == "model"), (JUDGE,), read)
        traces = Dataset(self._traces, problems=options.sft_pairs, uses=uses)
        stages = {"traces": traces, "distilled": options.sft.fit(JUDGE, "traces")}
        return stages if self._distils else {}

    def _trial(self, episode: Episode) -> Trial | None:
        """Draw the pair's order, so that a position never tells the label."""
        problem, chance = episode.problem, rng(episode.seed, "order", episode.problem.id)
        if not problem.pair:
            return None
        better_first = chance.random() < 0.5
        fields = pair_fields(self.task, *problem.pair[:: 1 if better_first else -1])
        return Trial(problem, better_first, fields, chance)

    async def _traces(self, episode: Episode) -> list[Turn]:
        if not (trial := self._trial(episode)):
            return []
        text: str | None = self._block(trial.problem, trial.better_first)
        if self.options.reasons:
            text = await self.trace(episode, trial)
        episode.counts["without_trace"] += text is None
        return [as_reader(episode).write(JUDGE, text, trial.fields)] if text else []

    async def teach(
        self, episode: Episode, trial: Trial, n: int, role: str = TEACHER, **fields: str
    ) -> list[str]:
        """Return a teacher's judgements. Any role but `teacher` has been told the label."""
        if self._teacher == "model":
            turns = await as_reader(episode).ask(role, n, fields=trial.fields | fields)
            return ["" if turn.truncated else self.tidied(turn.text) for turn in turns]
        asked = trial.problem, trial.better_first, trial.chance, role != TEACHER
        analyses = [self.task.pair_analysis(*asked) for _ in range(n)]
        return [f"{self.formatted(a)} {self._block(asked[0], a.prefers_first)}" for a in analyses]

    def is_fit(self, judgement: str, trial: Trial) -> bool:
        """Return whether a trace reasons its way to the label, and invents no quotation."""
        reasons = re.sub(r"<type>.*?</type>|</?\w+>", "", judgement.rpartition("<verdict>")[0])
        is_right = bool(reasons.strip()) and self.reward(judgement, trial) == 1
        return is_right and not false_quotes(judgement, **trial.fields)

    def _block(self, problem: Problem, prefers_first: bool) -> str:
        return f"<verdict>{self.verdict(problem, prefers_first)}</verdict>"

    async def train_judge(self, episode: Episode, step: Step) -> None:
        if not (trial := self._trial(episode)):
            return
        for turn in await as_reader(episode).ask(JUDGE, self.samples, fields=trial.fields):
            turn.rewards = {"outcome": self.reward(turn.text, trial)}
            margin = self._note(turn, trial.fields)
            turn.notes["correct"] = bool(margin) and (margin > 0) is trial.better_first

    def _note(self, judgement: Turn, fields: Mapping[str, str]) -> float:
        """Log what a judgement did, and return its margin, which is 0 without a verdict."""
        margin = self.read(judgement.text) or 0
        judgement.notes |= {"parse_failure": not margin}
        judgement.notes |= {"false_quotes": false_quotes(judgement.text, **fields)}
        judgement.notes |= {"prefers_first": margin > 0} if margin else {}
        return margin

    async def _judgements(
        self, episode: Episode, fields: Mapping[str, str], n: int, **asking: Any
    ) -> Sequence[tuple[Turn, float]]:
        turns = await as_reader(episode).ask(JUDGE, n, fields=fields, **asking)
        return [(turn, self._note(turn, fields)) for turn in turns]

    async def judge_pair(self, episode: Episode, first: str, second: str) -> float | None:
        votes, fields = self.options.votes, pair_fields(self.task, first, second)
        temperature = self.options.temperature if votes > 1 else 0
        found = await self._judgements(episode, fields, votes, temperature=temperature)
        signs = [1 if margin > 0 else -1 for _, margin in found if margin]
        return (sum(signs) or signs[0]) if signs else None  # the first vote breaks a tie

    async def margin(self, episode: Episode, first: Turn, second: Turn) -> float:
        fields = pair_fields(self.task, first.text, second.text)
        asking = {"temperature": self.options.temperature, "parent": first}
        ((turn, margin),) = await self._judgements(episode, fields, 1, **asking)
        return margin * self.confidence(turn)

    def confidence(self, judgement: Turn) -> float:
        return 1
