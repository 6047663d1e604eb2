"""A role's format, as each model's tokenizer and chat template take it."""

import re
from copy import copy
from dataclasses import replace
from datetime import date
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import LlamaConfig

from cotrain.core.roles import Prompt
from cotrain.core.turns import Request
from cotrain.engines.chat_template import ChatTemplate
from cotrain.engines.renderer import Renderer
from cotrain.engines.sampling.drafts import Draft
from cotrain.errors import UserError
from cotrain.methods import methods_for
from cotrain.tasks import TaskSpec
from tokenizing import one_token_a_byte

TEMPLATES = {
    file.name.removesuffix(".jinja"): file.read_text(encoding="utf-8")
    for file in sorted((files("trl") / "chat_templates").iterdir(), key=str)
    if file.name.endswith(".jinja")
}
TASKS = [
    *(TaskSpec(name=name) for name in ("math", "reading", "code", "qa")),
    TaskSpec(name="environment", settings={"observation_words": None}),
]
VOICES = {
    (voice.template, voice.opening)
    for task in TASKS
    for kind in methods_for(task.build()).values()
    for voice in kind(task.build(), 2, kind.Options()).voices().values()
}
TAGS = ["<think>", "</think>", "<answer>", "</answer>"]
BYTES = one_token_a_byte(*TAGS, "<|im_start|>", "<|im_end|>", "[GO]")
CONFIG = LlamaConfig(eos_token_id=None)
QWEN = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"


def tokenizer_with(template):
    tokenizer = copy(BYTES)
    tokenizer.chat_template = TEMPLATES.get(template, template)
    return tokenizer


def renderer_with(template=None, eos=None):
    return Renderer(tokenizer_with(template), LlamaConfig(eos_token_id=eos), None)


def rendered(template, opening="", **settings):
    return ChatTemplate(tokenizer_with(template)).render(Prompt("Hi", opening, True, **settings))


def said(renderer, text, prompt, stop):
    """The completion of a model that goes on writing `text` until it is stopped."""
    draft = Draft(Request("p", prompt, stop, 999, 1, 0, offsets=True), renderer, ())
    for token in renderer.encode_more(text):
        if not draft.finish:
            draft.add(token, 0)
    return draft.completion()


@pytest.mark.slow
@pytest.mark.parametrize("name", TEMPLATES)
def test_every_role_renders_with_every_template_that_trl_ships(name):
    template = ChatTemplate(tokenizer_with(name))
    assert {"<think>", "<evaluate>", "<answer>", "<score>"} <= {opening for _, opening in VOICES}
    for text, opening in VOICES | {("No opening.", "")}:
        whole = template.render(Prompt(f"{text}LAST WORD", opening, chat=True))
        before, found, reply = whole.partition("LAST WORD")
        assert found and text.strip() in before
        assert reply.rstrip().endswith(opening)
        assert reply.count("<think>") <= 1
        is_open = reply.rfind("<think>") > reply.rfind("</think>")
        assert not opening or is_open == (opening == "<think>")
        assert opening != "<think>" or "</think>" not in reply
        today = (date.today().strftime(layout) for layout in ("%Y-%m-%d", "%d %b %Y", "%B %d, %Y"))
        assert not any(day in whole for day in today)


@pytest.mark.parametrize(
    ("template", "opening", "options", "ending"),
    [
        ("qwen2_5", "<think>", {}, "assistant\n<think>"),
        ("qwen3", "<think>", {}, QWEN + "<think>"),
        ("qwen3", "<answer>", {}, QWEN + "<think>\n\n</think>\n\n<answer>"),
        ("qwen3", "", {}, QWEN),
        ("qwen3", "", {"enable_thinking": False}, QWEN + "<think>\n\n</think>\n\n"),
        ("qwen3_5_nothink", "<think>", {}, QWEN + "<think>\n"),
        ("qwen3_5_think", "<think>\nFirst,", {}, QWEN + "<think>\nFirst,"),
        ("qwen3_5_think", "<verify>", {"enable_thinking": True}, "\n\n</think>\n\n<verify>"),
        ("deepseek_r1_distill", "<think>", {}, "Hi<｜Assistant｜><think>\n"),
        ("deepseek_r1_distill", "<evaluate>", {}, "｜><think>\n\n</think>\n\n<evaluate>"),
        ("gptoss", "<answer>", {}, "assistant<|channel|>final<|message|><answer>"),
        ("gptoss", "", {}, "Hi<|end|><|start|>assistant"),
    ],
)
def test_a_reply_begins_as_its_publisher_writes_one(template, opening, options, ending):
    assert rendered(template, opening, template_options=options).endswith(ending)


def test_the_date_is_pinned_unless_the_user_gives_one():
    assert "Today Date: 26 Jul 2024" in rendered("llama3_2")
    assert "Date: 1 May 2001" in rendered(
        "llama3_2", template_options={"date_string": "1 May 2001"}
    )


def test_a_system_message_takes_its_place_or_is_refused():
    assert rendered("qwen3", system="Be brief.").startswith("<|im_start|>system\nBe brief.<|im_e")
    assert BYTES.decode(renderer_with().encode(Prompt("Hi ", "A:", system="Be."))) == "Be.\n\nHi A:"
    with pytest.raises(UserError, match=r"System role not supported.*into `prompt`"):
        rendered("gemma", system="Be brief.")
    with pytest.raises(UserError, match="drops it"):
        rendered("{{ messages[-1].content }}", system="Be brief.")


def test_an_option_that_the_template_never_reads_is_named(caplog, monkeypatch):
    monkeypatch.setattr("logging.Logger.callHandlers", lambda _, r: caplog.handler.emit(r))
    rendered("qwen3", template_options={"enable_thinkng": False})
    assert "does not read 'enable_thinkng'" in caplog.text


def test_what_a_role_hears_first_is_not_put_into_its_thoughts():
    text = rendered("qwen3_5_think", "<think>", observation="\nA passage.\n")
    assert text.endswith("Hi\nA passage.<|im_end|>\n<|im_start|>assistant\n<think>\n")


def test_a_plain_prompt_that_ends_in_think_gets_no_second_one():
    prompt = Prompt("User: Hi\nAssistant: <think>", "<think>")
    assert BYTES.decode(renderer_with().encode(prompt)) == prompt.text


def test_a_response_begins_with_the_think_block_that_its_template_opened():
    completion = said(
        renderer_with("qwen3_5_think"), "hm</think>7<|im_end|>", Prompt("", "", True), ""
    )
    assert (completion.text, completion.finish) == ("<think>hm</think>7", "stop")
    assert completion.token_at(completion.text.index("7")) == 3


@pytest.mark.parametrize("eos", [None, BYTES.convert_tokens_to_ids("</answer>")])
def test_tags_that_are_special_tokens_are_shown_and_end_the_turn(eos):
    text = "hm</think><answer>7</answer>"
    completion = said(renderer_with(eos=eos), text + "Next 9", Prompt("", "<think>"), "</answer>")
    assert (completion.text, completion.finish) == (f"<think>{text}", "stop")
    assert list(completion.token_ends) == [8, 9, 17, 25, 26, 35]


def test_control_tokens_stay_out_of_the_text_and_can_still_stop_it():
    renderer, prompt = renderer_with("qwen3"), Prompt("")
    assert said(renderer, "a<|im_start|>[GO]b<|im_end|>c", prompt, "").text == "a[GO]b"
    assert said(renderer, "a<|im_start|>b", prompt, "<|im_start|>").text == "a"


@given(st.text("a \né二🙂", max_size=8), st.lists(st.text("a \né二🙂", max_size=2), max_size=2))
def test_a_turn_ends_where_the_first_stop_is_complete(text, stops):
    ends = [text.index(stop) + len(stop) for stop in stops if stop and stop in text]
    completion = said(Renderer(BYTES, CONFIG, None), text, Prompt(""), tuple(stops))
    assert completion.text == text[: min(ends, default=None)]
    assert (completion.finish == "stop") == bool(ends)


@pytest.mark.parametrize(
    ("template", "opening", "options", "taught"),
    [
        (None, "<think>", {}, "why</think> <answer>7</answer><eos>"),
        (None, "<answer>", {}, "7</answer><eos>"),
        (None, "", {}, "<think>why</think> <answer>7</answer><eos>"),
        (None, "Well, ", {}, "why <answer>7</answer><eos>"),
        ("qwen3_5_think", "", {}, "why</think> <answer>7</answer><|im_end|>"),
        ("qwen3", "", {"enable_thinking": False}, "why <answer>7</answer><|im_end|>"),
    ],
)
def test_sft_teaches_what_is_left_after_the_opening(template, opening, options, taught):
    renderer = renderer_with(template)
    prompt = replace(Prompt("Hi", opening, bool(template)), template_options=options)
    ids = renderer.encode_target(prompt, "<think>why</think> <answer>7</answer>")
    assert BYTES.decode([*ids, *renderer.end_of_turn(prompt)]) == taught
    assert len(re.findall("<think>", BYTES.decode([*renderer.encode(prompt), *ids]))) <= 1


@pytest.mark.parametrize("template", ["qwen2_5", "llama3_2"])
def test_a_chat_goes_on_as_its_template_would_write_it(template):
    renderer, earlier = renderer_with(template), (("user", "One?"), ("assistant", "1"))
    chat = [("user", "One?"), ("assistant", "1"), ("user", "Two?")]
    whole = tokenizer_with(template).apply_chat_template(
        [{"role": role, "content": text} for role, text in chat],
        tokenize=False,
        add_generation_prompt=True,
        date_string="26 Jul 2024",
    )
    history = [*renderer.encode(Prompt("One?", chat=True)), *renderer.encode_more("1")]
    assert renderer.encode(Prompt("Two?", chat=True, messages=earlier)) == renderer.encode_more(
        whole
    )
    assert renderer.encode(Prompt("Two?", chat=True), history) == renderer.encode_more(whole)
