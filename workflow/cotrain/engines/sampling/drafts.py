"""A completion in the making. All engines end their turns by this one rule."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from cotrain.core.turns import Completion, Finish, Request
from cotrain.engines.codec import Codec


@dataclass(eq=False)
class Draft:
    request: Request
    codec: Codec
    prompt_ids: tuple[int, ...]
    token_ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    entropies: list[float] = field(default_factory=list)
    finish: Finish | None = None

    @property
    def limit(self) -> int:
        room = self.codec.room(self.request) - len(self.prompt_ids)
        return min(self.request.max_new_tokens, room)

    def add(self, token: int, logprob: float) -> None:
        self.token_ids.append(token)
        self.logprobs.append(logprob)
        if self.codec.ends_turn(self.token_ids, self.request.stops):
            self.finish = "stop"
        elif len(self.token_ids) >= self.limit:
            self.finish = "length"

    def completion(self) -> Completion:
        spoken = self.codec.spoken(self.token_ids)
        opening, text = self.codec.opening(self.request.prompt), self.codec.decode(spoken)
        ends = self.codec.token_ends(spoken, text) if self.request.offsets else []
        return Completion(
            text=opening + text,
            finish=self.finish or "overflow",
            prompt_ids=self.prompt_ids,
            token_ids=self.token_ids,
            logprobs=self.logprobs,
            entropies=self.entropies,
            token_ends=[len(opening) + end for end in ends],
        )


def start_drafts(requests: Sequence[Request], codec: Codec) -> list[Draft]:
    encode = cache(lambda prompt, history: tuple(codec.encode(prompt, history)))
    return [Draft(r, codec, encode(r.prompt, r.history)) for r in requests]
