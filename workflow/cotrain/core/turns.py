"""What is asked of a sampler, what it returns, and the record that training keeps."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from cotrain.core.grade import Grade
from cotrain.core.roles import Prompt, Stop

# "overflow": the prompt alone filled the model's context, so nothing was generated.
Finish = Literal["stop", "length", "overflow"]


@dataclass(frozen=True)
class Request:
    policy: str
    prompt: Prompt
    stop: Stop
    max_new_tokens: int
    temperature: float  # 0 is greedy
    seed: int
    offsets: bool = False  # whether the completion needs its `token_ends`
    entropies: bool = False  # whether it needs these even from a sampler that does not know them
    history: tuple[int, ...] = ()  # the role's context so far, which the prompt continues
    max_context: int | None = None
    forced: str | None = None  # a text to score in place of sampling one
    ends: bool = False  # whether a teacher-forced text is followed by the end-of-turn token
    top_p: float = 1
    top_k: int = 0  # 0 allows all tokens

    @property
    def stops(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.stop] if isinstance(self.stop, str) else self.stop))


@dataclass(frozen=True)
class Completion:
    text: str  # includes the prompt's opening
    finish: Finish
    prompt_ids: Sequence[int] = ()
    token_ids: Sequence[int] = ()  # as sampled: text is never encoded again for training
    logprobs: Sequence[float] = ()  # at the sampling temperature
    entropies: Sequence[float] = ()  # if the sampler knows them
    token_ends: Sequence[int] = ()  # the length of `text` after each token but a stop token
    stored: bool = False  # teacher-forced, so no sampler gave it a probability
    remote_tokens: int = 0  # that an endpoint generated, which tells no ids

    @property
    def generated_tokens(self) -> int:
        return 0 if self.stored else len(self.token_ids) + self.remote_tokens

    @property
    def truncated(self) -> bool:
        return self.finish != "stop"

    def token_at(self, character: int) -> int:
        """Return the position of the token that completes this character of `text`."""
        assert character < self.token_ends[-1]
        return bisect_right(self.token_ends, character)

    def tokens_of(self, start: int, end: int) -> slice:
        """Return the positions of the tokens that write `text[start:end]`."""
        return slice(self.token_at(start), self.token_at(end - 1) + 1)

    @property
    def uncertainties(self) -> Sequence[float]:
        """Return the entropies, or else each token's surprise, whose mean is the entropy."""
        return self.entropies or [-logprob for logprob in self.logprobs]


class Sampler(Protocol):
    def sample(self, requests: Sequence[Request]) -> list[Completion]:
        """Return one completion a request, in order."""
        ...


@dataclass(frozen=True)
class Transition:
    following: Completion | None  # whose prompt is the next state, unless there is none


@dataclass(eq=False)
class Turn:
    id: str  # the path from the problem to this turn, such as "p7/generator.2/evaluator.0"
    problem_id: str
    role: str
    request: Request
    completion: Completion
    parent: "Turn | None" = None
    rewards: dict[str, float] = field(default_factory=dict)
    notes: dict[str, float] = field(default_factory=dict)  # logged as means
    step_rewards: list[tuple[int, float]] = field(default_factory=list)  # each on one token
    replayed_version: int | None = None  # of its policy, if the turn is from an earlier step
    first: "Turn | None" = None  # the turn that began the context which this one continues
    transition: Transition | None = None  # if a critic is to learn from it
    values: tuple[float, float] | None = None  # that critic's Q and V
    log_ratios: Sequence[float] = ()  # of its tokens, if it was forced and its role has a reference
    labelled: Completion | None = None  # what a vote or a judge called `correct` or not
    grade: Grade | None = None  # from an environment, on an episode's last turn
    unscored: bool = False  # whether no reward covers it, so that it is compared with no other

    @property
    def sample(self) -> "Turn":
        """Return the first turn of its context. All those turns share the sum of their rewards."""
        return self.first or self

    @property
    def text(self) -> str:
        return self.completion.text

    @property
    def truncated(self) -> bool:
        return self.completion.truncated

    @property
    def overflowed(self) -> bool:
        return self.completion.finish == "overflow"

    @property
    def reward(self) -> float:
        return sum(self.rewards.values())
