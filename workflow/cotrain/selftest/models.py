"""Models of real architectures with random weights, which need no download."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from cotrain.core.roles import Prompt
from cotrain.core.turns import Completion, Request
from cotrain.core.weights import Weights
from cotrain.engines.models import LoadedPolicy

# Heads of 32 are the narrowest that vLLM serves. Large weights make a wrong path show.
TINY = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "initializer_range": 0.1,
}
TEMPERATURE = 0.8
_CHAT_TEMPLATE = (
    "{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)


def save_random_model(folder: Path, family: str, **shape: Any) -> Weights:
    """Save it in bf16, as most checkpoints are, with a tokenizer that has a token for each byte."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokens = Tokenizer(models.BPE({letter: number for number, letter in enumerate(letters)}, []))
    tokens.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokens.decoder = decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=tokens, eos_token="<eos>", pad_token="<pad>", chat_template=_CHAT_TEMPLATE
    )
    ids = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("eos", "pad")}
    settings = {"vocab_size": 320, "max_position_embeddings": 1024, "bos_token_id": None, **ids}
    torch.manual_seed(0)
    config = AutoConfig.for_model(family, **settings | shape)
    model = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
    model.to(torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Weights(str(folder))


def disturb(policy: LoadedPolicy) -> LoadedPolicy:
    """Add noise to the trained weights, since a new adapter changes nothing."""
    torch.manual_seed(1)
    for parameter in policy.trainable().values():
        parameter.data += 0.03 * torch.randn_like(parameter)
    return policy


def uneven_requests() -> list[Request]:
    """Return groups of samples whose prompts and limits differ in length."""
    prompts = ["Which river runs through the town? " * 4, "?", "Name the year."]
    return [Request("p", Prompt(prompts[n % 3]), (), 2 + 3 * n, TEMPERATURE, n) for n in range(12)]


def sampled_logprobs(completions: Sequence[Completion]) -> torch.Tensor:
    return torch.tensor([value for completion in completions for value in completion.logprobs])
