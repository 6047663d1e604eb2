"""From prompts to a model's token ids, and back to text."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, chain, takewhile
from typing import Any

from tokenizers.decoders import DecodeStream

from cotrain.core.roles import Prompt
from cotrain.core.turns import Completion, Request
from cotrain.errors import UserError


class Codec:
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
        self.stop_ids: set[int] = set(chain.from_iterable(listed))
        self._token_texts: dict[int, str] = {}

    @property
    def vocabulary(self) -> dict[str, int]:
        return self._tokenizer.get_vocab()

    def encode(self, prompt: Prompt, history: Sequence[int] = ()) -> list[int]:
        tokenizer, ending = self._tokenizer, prompt.heard + prompt.opening
        if history:
            # A turn that was ended too early must not end the message that the role goes on with.
            history = history[:-1] if history[-1] in self.stop_ids else history
            return [*history, *self.encode_more(ending)]
        if not prompt.chat:
            return tokenizer.encode(prompt.text + ending)
        if not tokenizer.chat_template:
            raise UserError(f"chat: {tokenizer.name_or_path} has no chat template")
        message = [{"role": "user", "content": prompt.text.strip()}]
        text = tokenizer.apply_chat_template(message, tokenize=False, add_generation_prompt=True)
        return tokenizer.encode(text + ending, add_special_tokens=False)

    def encode_more(self, text: str) -> list[int]:
        """Text that continues a context."""
        return self._tokenizer.encode(text, add_special_tokens=False)

    def dictate(self, request: Request, text: str) -> Completion:
        """As if `text` had been sampled, or an overflow if the context cannot hold it."""
        prompt = request.prompt
        prompt_ids = self.encode(prompt, request.history)
        ids = self.encode_more(text.removeprefix(prompt.opening))
        if len(prompt_ids) + max(len(ids), 1) > self.room(request):
            return Completion(prompt.opening, "overflow", prompt_ids, stored=True)
        return Completion(text, "stop", prompt_ids, ids, stored=True)

    def room(self, request: Request) -> int:
        """For a prompt and its completion together."""
        return min(self.context_length, request.max_context or self.context_length)

    def cuts(self, text: str) -> list[int]:
        """Where in `text` each of its tokens ends."""
        encoded = self._tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        return [end for _, end in encoded["offset_mapping"]]

    def decode(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    def token_ends(self, tokens: Sequence[int], text: str) -> list[int]:
        """After each token, how many characters of its decoded `text` are complete.

        A character may take several tokens, and encoding the text again may give other ones.
        """
        # The stream raises a bare Exception on bytes that are no UTF-8. Some tokenizers have none.
        with suppress(Exception):
            stream = DecodeStream(skip_special_tokens=True)
            backend = self._tokenizer.backend_tokenizer
            pieces = [stream.step(backend, token) or "" for token in tokens]
            if "".join(pieces) == text:
                return list(accumulate(map(len, pieces)))
        beginnings = (self.decode(tokens[:count]) for count in range(1, len(tokens) + 1))
        return list(accumulate((_shared_length(part, text) for part in beginnings), max))

    def ends_turn(self, tokens: Sequence[int], tag: str) -> bool:
        """Whether the last token is a stop token, or completes the closing tag."""
        last = tokens[-1]
        if last in self.stop_ids:
            return True
        if last not in self._token_texts:
            self._token_texts[last] = self.decode([last])
        # Decoding is slow, and only a token with the tag's last character can complete it.
        return tag[-1] in self._token_texts[last] and tag in self.decode(tokens[-len(tag) :])


def _shared_length(one: str, other: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other)))
