"""Adapters as users make them with peft, on tiny models with a tokenizer of a few words."""

import torch
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, PreTrainedTokenizerFast

WORDS = ["<pad>", "<eos>", "<unk>", "user", "bot", *"0123456789"]
ADDED = ["<tool>", "<done>"]
BOTH = ["embed_tokens", "lm_head"]
# peft's settings, and whether two tokens are added first.
KINDS = {
    "plain": ({}, False),
    "on the head": ({"target_modules": ["q_proj", "lm_head"]}, False),
    "on the embeddings": ({"target_modules": ["q_proj", "embed_tokens"]}, False),
    "saved head": ({"modules_to_save": ["lm_head"]}, False),
    "biases": ({"bias": "all"}, False),
    "pissa": ({"init_lora_weights": "pissa"}, False),
    "new tokens, frozen": ({}, True),
    "new tokens, saved": ({"modules_to_save": BOTH}, True),
    "new tokens, saved and tied": ({"modules_to_save": BOTH, "ensure_weight_tying": True}, True),
    "new tokens, adapted": ({"target_modules": ["q_proj", *BOTH]}, True),
    "new tokens, trainable": ({"trainable_token_indices": [15, 16]}, True),
}


def save_base(folder, tied=True, stored=torch.float32):
    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<eos>")
    tokenizer.chat_template = "{{ messages[0].content }}"
    tokenizer.save_pretrained(folder)
    config = LlamaConfig(
        vocab_size=len(WORDS),
        hidden_size=32,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=1,
        attention_bias=True,
        tie_word_embeddings=tied,
        eos_token_id=1,
        initializer_range=0.2,
    )
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).to(stored).save_pretrained(folder)
    return folder


def save_adapter(base, folder, settings=(), adds_tokens=False, **saving):
    """Returns the model that was saved, whose trained weights are random."""
    model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(base)
    if adds_tokens:
        tokenizer.add_tokens(ADDED)
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    defaults = {"task_type": "CAUSAL_LM", "r": 2, "lora_alpha": 4, "target_modules": ["q_proj"]}
    model = get_peft_model(model, LoraConfig(**defaults | dict(settings))).eval()
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder, **saving)
    tokenizer.save_pretrained(folder)
    return model


@torch.no_grad()
def logits(model):
    """On a sequence that has every token."""
    return model(torch.arange(model.config.vocab_size).flip(0)[None]).logits
