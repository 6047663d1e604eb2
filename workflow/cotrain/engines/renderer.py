"""From prompts to a model's token ids, and back to text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, chain, takewhile
from typing import Any

from tokenizers.decoders import DecodeStream

from cotrain.core.examples import Example
from cotrain.core.roles import THINK, Prompt, opens_think
from cotrain.core.turns import Completion, Request
from cotrain.engines.chat_template import ChatTemplate, has_thought, is_thinking, with_opening
from cotrain.errors import UserError

# Parsers need these, even where a template writes them or a model ends its turn with them.
_ALWAYS_SHOWN = re.compile(r"<think>|</\w{2,}>")


class Renderer:
    def __init__(self, tokenizer: Any, config: Any, generation_config: Any) -> None:
        self._tokenizer = tokenizer
        self.context_length: int = getattr(
            config.get_text_config(), "max_position_embeddings", 1 << 30
        )
        # Chat models often end a turn with another token than the tokenizer's EOS.
        declared = [
            getattr(s, "eos_token_id", None) for s in (tokenizer, config, generation_config)
        ]
        listed = (ids if isinstance(ids, list) else [ids] for ids in declared if ids is not None)
        self._declared_stops: set[int] = set(chain.from_iterable(listed))
        self._token_texts: dict[int, str] = {}

    @property
    def vocabulary(self) -> dict[str, int]:
        return self._tokenizer.get_vocab()

    @cached_property
    def stop_ids(self) -> set[int]:
        """Return the tokens that end any turn. A base model may not declare its template's."""
        return self._declared_stops | set(self._end_of_reply[-1:])

    def encode(self, prompt: Prompt, history: Sequence[int] = ()) -> list[int]:
        if history:
            # A turn that was ended too early must not end the message that the role goes on with.
            ended = history[-1] in self.stop_ids & self._control_ids
            more = f"\n\n{prompt.text}" * bool(prompt.text) + prompt.observation + prompt.opening
            rest = self.encode_more(self._template.follow(prompt) if prompt.chat else more)
            return [*(history[:-1] if ended else history), *rest]
        if prompt.chat:
            return self.encode_more(self._template.render(prompt))
        return self._tokenizer.encode(with_opening(prompt.whole, prompt.opening))

    def encode_more(self, text: str) -> list[int]:
        """Encode text that continues a context."""
        return self._tokenizer.encode(text, add_special_tokens=False)

    def opening(self, prompt: Prompt) -> str:
        """Return how the response begins: the role's opening, or else the template's `<think>`."""
        if prompt.opening or not prompt.chat:
            return prompt.opening
        return THINK if is_thinking(self._template.render(prompt)) else ""

    def encode_target(self, prompt: Prompt, target: str) -> list[int]:
        """Encode what is left to write of `target`, a response in the method's own tags.

        An opening that is a later tag of the target skips the text before that tag.
        """
        opening = self.opening(prompt).strip()
        is_tag = re.fullmatch(r"<\w+>", opening)
        if opening and (target.startswith(opening) or (is_tag and opening in target)):
            target = target.partition(opening)[2]
        elif opens_think(opening):
            target = target.removeprefix(THINK)
        elif opening or (prompt.chat and has_thought(self._template.render(prompt))):
            target = re.sub("</?think>", "", target).lstrip()
        return self.encode_more(target)

    def end_of_turn(self, prompt: Prompt) -> list[int]:
        """Return the tokens that SFT puts after a response."""
        if prompt.chat and self._end_of_reply:
            return self._end_of_reply
        if self._tokenizer.eos_token_id is None:
            raise UserError(f"the tokenizer of {self._tokenizer.name_or_path} has no end token")
        return [self._tokenizer.eos_token_id]

    def example(self, prompt: Prompt, target: str) -> Example:
        """Return an SFT row. The prompt is encoded alone, as sampling will see it."""
        said = Completion(target, "stop", self.encode(prompt), self.encode_target(prompt, target))
        return Example.of([said], self.end_of_turn(prompt))

    def force(self, request: Request, text: str, must_fit: bool = True) -> Completion:
        """Return `text` as if it had been sampled, or an overflow if the context cannot hold it."""
        prompt = request.prompt
        prompt_ids = self.encode(prompt, request.history)
        ids = self.encode_target(prompt, text) + (self.end_of_turn(prompt) if request.ends else [])
        if must_fit and len(prompt_ids) + max(len(ids), 1) > self.room(request):
            return Completion(prompt.opening, "overflow", prompt_ids, stored=True)
        return Completion(text, "stop", prompt_ids, ids, stored=True)

    def room(self, request: Request) -> int:
        """Return how many tokens a prompt and its completion may have together."""
        return min(self.context_length, request.max_context or self.context_length)

    def cuts(self, text: str) -> list[int]:
        """Return where in `text` each of its tokens ends."""
        encoded = self._tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        return [end for _, end in encoded["offset_mapping"]]

    def decode(self, tokens: Sequence[int]) -> str:
        """Return the text without control tokens. Other special tokens, such as tags, stay."""
        return self._verbatim([token for token in tokens if token not in self._control_ids])

    def spoken(self, tokens: Sequence[int]) -> list[int]:
        """Return the tokens without a control token that ended the turn."""
        return [t for t in tokens if t not in self.stop_ids or t not in self._control_ids]

    def token_ends(self, tokens: Sequence[int], text: str) -> list[int]:
        """Count, after each token, the characters of its decoded `text` that are complete.

        A character may take several tokens, and encoding the text again may give other ones.
        """
        # The stream raises a bare Exception on bytes that are no UTF-8. Some tokenizers have none.
        with suppress(Exception):
            stream = DecodeStream(skip_special_tokens=False)
            backend = self._tokenizer.backend_tokenizer
            pieces = [
                "" if token in self._control_ids else stream.step(backend, token) or ""
                for token in tokens
            ]
            if "".join(pieces) == text:
                return list(accumulate(map(len, pieces)))
        beginnings = (self.decode(tokens[:count]) for count in range(1, len(tokens) + 1))
        return list(accumulate((_shared_length(part, text) for part in beginnings), max))

    def ends_turn(self, tokens: Sequence[int], stops: Sequence[str]) -> bool:
        """Return whether the last token is a stop token, or completes one of the stop strings."""
        last = tokens[-1]
        if last in self.stop_ids:
            return True
        if last not in self._token_texts:
            self._token_texts[last] = self._verbatim([last])
        return any(self._completes(tokens, stop) for stop in stops)

    def _completes(self, tokens: Sequence[int], stop: str) -> bool:
        # Decoding is slow, and only a token with the last character can complete the string. Alone,
        # a token may lose a leading space, or hold only some of a character's bytes.
        end = stop[-1]
        may = end == " " or not end.isascii() or end in self._token_texts[tokens[-1]]
        return may and stop in self._verbatim(tokens[-len(stop.encode()) - 1 :])

    def _verbatim(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(
            tokens, skip_special_tokens=False, clean_up_tokenization_spaces=False
        )

    @cached_property
    def _template(self) -> ChatTemplate:
        return ChatTemplate(self._tokenizer)

    @cached_property
    def _special_ids(self) -> set[int]:
        return {i for i, token in self._tokenizer.added_tokens_decoder.items() if token.special}

    @cached_property
    def _end_of_reply(self) -> list[int]:
        """Return what the chat template puts after a reply, up to the token that ends it."""
        after = self.encode_more(self._template.frame[1]) if self._tokenizer.chat_template else []
        for enders in (self._declared_stops, self._special_ids):
            if places := [place for place, token in enumerate(after) if token in enders]:
                return after[: places[0] + 1]
        return []

    @cached_property
    def _control_ids(self) -> set[int]:
        """Return the tokens that give a chat its structure, which no response's text shows."""
        tokenizer = self._tokenizer
        named = [getattr(tokenizer, f"{name}_token_id") for name in ("bos", "eos", "pad", "unk")]
        framing = self.encode_more("".join(self._template.frame)) if tokenizer.chat_template else []
        found = {*named, *self.stop_ids, *self._special_ids.intersection(framing)} - {None}
        return {token for token in found if not _ALWAYS_SHOWN.fullmatch(self._verbatim([token]))}


def _shared_length(one: str, other: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other)))
