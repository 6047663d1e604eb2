"""Tiny random models of real architectures, saved as users' checkpoints are."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

SIZE = {
    "hidden_size": 64,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "initializer_range": 0.15,
}
FAST = {
    "llama": ("llama", {"tie_word_embeddings": True}),
    "llama with biases": ("llama", {"attention_bias": True, "mlp_bias": True}),
    "qwen2": ("qwen2", {}),
    "qwen3": ("qwen3", {"head_dim": 32}),
    "mistral, sliding": ("mistral", {"sliding_window": 5}),
    "qwen2, half sliding": (
        "qwen2",
        {"use_sliding_window": True, "sliding_window": 7, "max_window_layers": 1},
    ),
}
PLAIN = {
    "gemma2": ("gemma2", {"sliding_window": 5, "attn_logit_softcapping": None}),
    "gpt2": ("gpt2", {}),
}


def save_random_model(name, tokenizer_folder, folder, stored=torch.float32, **changes):
    family, settings = (FAST | PLAIN)[name]
    tokenizer = AutoTokenizer.from_pretrained(tokenizer_folder)
    tokens = {"vocab_size": len(tokenizer), "eos_token_id": 1, "bos_token_id": 1, "pad_token_id": 0}
    torch.manual_seed(0)
    config = AutoConfig.for_model(family, **SIZE | tokens | settings | changes)
    model = AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():  # or biases would be 0, and norms' scales 1
        if parameter.ndim == 1:
            parameter.data += 0.2 * torch.randn_like(parameter)
    model.to(stored).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def disturb(policy, seed=0):
    """A new adapter does nothing, and a model equal to its reference has no KL."""
    torch.manual_seed(seed)
    for parameter in policy.trainable().values():
        parameter.data += 0.03 * torch.randn_like(parameter)
    return policy
