"""Completions from local models, with transformers or vLLM."""
