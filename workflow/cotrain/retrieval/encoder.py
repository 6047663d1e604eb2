"""E5: texts become vectors of unit length, so that an inner product is a cosine."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModel, AutoTokenizer

from cotrain.core.weights import Weights
from cotrain.engines.pretrained import load_pretrained
from cotrain.errors import UserError
from cotrain.retrieval.provenance import MAX_TOKENS, PASSAGE_PREFIX, QUERY_PREFIX

CPU_BATCH = 16
GPU_BATCH = 256


class Encoder:
    def __init__(self, weights: Weights, gpu: bool = False) -> None:
        try:
            self._tokenizer = load_pretrained(AutoTokenizer, weights)
            model = load_pretrained(
                AutoModel, weights, dtype=torch.float16 if gpu else torch.float32
            )
        except UserError as error:
            raise UserError(f"retrieval.encoder: {str(error).splitlines()[0]}") from error
        self._model = model.to("cuda" if gpu else "cpu").eval()
        self._batch = GPU_BATCH if gpu else CPU_BATCH
        self.dimension: int = model.config.hidden_size

    def queries(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._encode([QUERY_PREFIX + text for text in texts])

    def passages(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._encode([PASSAGE_PREFIX + text for text in texts])

    def _encode(self, texts: list[str]) -> NDArray[np.float32]:
        tokens = self._tokenizer(texts, truncation=True, max_length=MAX_TOKENS)["input_ids"]
        # Texts of one length share a batch, so that little is spent on padding.
        order = sorted(range(len(texts)), key=lambda row: -len(tokens[row]))
        vectors = np.empty((len(texts), self.dimension), dtype=np.float32)
        for start in range(0, len(order), self._batch):
            rows = order[start : start + self._batch]
            vectors[rows] = self._pooled([tokens[row] for row in rows])
        if not np.isfinite(vectors).all():  # faiss would answer such a query with nothing
            raise UserError("retrieval.encoder: it gave a vector that is not finite")
        return vectors

    @torch.inference_mode()
    def _pooled(self, tokens: list[list[int]]) -> NDArray[np.float32]:
        batch = self._tokenizer.pad({"input_ids": tokens}, return_tensors="pt")
        batch = batch.to(self._model.device)
        states = self._model(**batch).last_hidden_state.float()  # (texts, tokens, dimension)
        # A sum has the direction of the mean.
        total = states.masked_fill(batch["attention_mask"][..., None] == 0, 0).sum(dim=1)
        return torch.nn.functional.normalize(total, dim=-1).cpu().numpy()
