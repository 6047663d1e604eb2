"""A tiny Llama with random weights, and a tokenizer with one token a word or number."""

from collections.abc import Sequence

import torch
from tokenizers import Regex, Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from cotrain.config.policy import LabModel
from cotrain.engines.devices import device
from cotrain.engines.models import LoadedPolicy

HEADS = 4
WORD = r"</?[a-z_]+>|[A-Za-z]+:?|\d+|\S"  # one token


def new_lab_model(vocabulary: Sequence[str], settings: LabModel, seed: int = 0) -> LoadedPolicy:
    special = {"pad_token": "<pad>", "eos_token": "<eos>", "unk_token": "<unk>"}
    ids = {word: index for index, word in enumerate([*special.values(), *vocabulary])}
    words = Tokenizer(models.WordLevel(ids, unk_token=special["unk_token"]))
    words.pre_tokenizer = pre_tokenizers.Split(Regex(WORD), behavior="removed", invert=True)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, **special)
    config = LlamaConfig(
        vocab_size=len(ids),
        hidden_size=settings.width,
        intermediate_size=2 * settings.width,
        num_hidden_layers=settings.layers,
        num_attention_heads=HEADS,
        max_position_embeddings=1024,
        initializer_range=0.08,  # the usual 0.02 suits wide models, and delays learning here
        pad_token_id=tokenizer.pad_token_id,
        eos_token_id=tokenizer.eos_token_id,
        bos_token_id=None,
    )
    torch.manual_seed(seed)
    return LoadedPolicy(LlamaForCausalLM(config).to(device()).eval(), tokenizer)
