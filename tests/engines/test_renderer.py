"""Where a character of a completion lies among the tokens that were sampled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import LlamaConfig

from cotrain.core.roles import Prompt
from cotrain.core.turns import Request
from cotrain.engines.renderer import Renderer
from cotrain.engines.sampling.drafts import Draft
from tokenizing import one_token_a_byte


class WithoutAStream:
    def __getattr__(self, name):
        return None if name == "backend_tokenizer" else getattr(BYTES, name)


BYTES = one_token_a_byte()
WITHOUT_A_STREAM = WithoutAStream()


def completion_of(ids, tokenizer):
    request = Request("p", Prompt("", "<think>"), "</answer>", 999, 1, 0, offsets=True)
    draft = Draft(request, Renderer(tokenizer, LlamaConfig(eos_token_id=None), None), ())
    for token in ids:
        draft.add(token, 0)
    return draft.completion()


@pytest.mark.parametrize("tokenizer", [BYTES, WITHOUT_A_STREAM], ids=["stream", "plain"])
@given(st.text("a \né二🙂", min_size=1, max_size=12))
def test_a_character_belongs_to_its_last_byte(tokenizer, text):
    completion = completion_of([*BYTES.encode(text), BYTES.eos_token_id], tokenizer)
    assert completion.text == f"<think>{text}"
    assert [completion.token_at(len("<think>") + n) for n in range(len(text))] == [
        len(text[: n + 1].encode()) - 1 for n in range(len(text))
    ]


@given(st.lists(st.integers(0, 255), min_size=1, max_size=12))
def test_bytes_that_are_no_text_still_have_a_place(ids):
    completion = completion_of(ids, BYTES)
    ends = list(completion.token_ends)
    assert len(ends) == len(ids) and ends == sorted(ends) and ends[-1] == len(completion.text)
