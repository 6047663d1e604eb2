"""A completion in the making. All engines end their turns by this one rule."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

from cotrain.core.turns import Completion, Finish, Request
from cotrain.engines.renderer import Renderer


@dataclass(eq=False)
class Draft:
    request: Request
    renderer: Renderer
    prompt_ids: tuple[int, ...]
    token_ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    entropies: list[float] = field(default_factory=list)
    finish: Finish | None = None

    @cached_property
    def forced(self) -> list[int]:
        """Return the tokens to score in place of sampling, if any."""
        return self.renderer.encode_more(self.request.forced) if self.request.forced else []

    @property
    def limit(self) -> int:
        room = self.renderer.room(self.request) - len(self.prompt_ids)
        if self.forced:
            return len(self.forced) if len(self.forced) < room else 0
        return min(self.request.max_new_tokens, room)

    def add(self, token: int, logprob: float) -> None:
        self.token_ids.append(token)
        self.logprobs.append(logprob)
        if self.forced:
            self.finish = "stop" if self.token_ids == self.forced else None
        elif self.renderer.ends_turn(self.token_ids, self.request.stops):
            self.finish = "stop"
        elif len(self.token_ids) >= self.limit:
            self.finish = "length"

    def completion(self) -> Completion:
        spoken = self.renderer.spoken(self.token_ids)
        opening, text = self.renderer.opening(self.request.prompt), self.renderer.decode(spoken)
        ends = self.renderer.token_ends(spoken, text) if self.request.offsets else []
        return Completion(
            text=opening + text,
            finish=self.finish or "overflow",
            prompt_ids=self.prompt_ids,
            token_ids=self.token_ids,
            logprobs=self.logprobs,
            entropies=self.entropies,
            token_ends=[len(opening) + end for end in ends],
        )


def start_drafts(requests: Sequence[Request], renderer: Renderer) -> list[Draft]:
    encode = cache(lambda prompt, history: tuple(renderer.encode(prompt, history)))
    return [Draft(r, renderer, encode(r.prompt, r.history)) for r in requests]
