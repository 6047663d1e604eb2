import json
import random
import string
from contextlib import contextmanager

import pytest

from cotrain.commands.serve import build
from cotrain.config.retrieval import Retrieval
from cotrain.core.passages import Query
from cotrain.pipeline.retrieval_specs import SearchSpec
from cotrain.runtime.indexes import open_retriever

WORDS = [first + second for first in "bdfgklmnprst" for second in string.ascii_lowercase]


@pytest.fixture(scope="session")
def write_corpus():
    """Ids are not positions, so that a test notices when one is taken for the other."""

    def write(path, contents):
        rows = ({"id": f"p{number}", "contents": text} for number, text in enumerate(contents))
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return str(path)

    return write


@pytest.fixture(scope="session")
def texts():
    """300 passages of made-up words, unequal in length."""
    draw = random.Random(0)
    return [
        f'"{word}"\n' + " ".join(draw.choices(WORDS, k=draw.randint(3, 9))) for word in WORDS[:300]
    ]


@pytest.fixture(scope="session")
def make_encoder(tmp_path_factory):
    """A tiny BERT with random weights."""

    def make(seed=0, dimension=32):
        import torch
        from transformers import BertConfig, BertModel, BertTokenizer

        folder = tmp_path_factory.mktemp("encoder")
        special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "query", "passage", ":", '"']
        vocabulary = {token: number for number, token in enumerate(special + WORDS)}
        BertTokenizer(vocab=vocabulary).save_pretrained(folder)
        torch.manual_seed(seed)
        sizes = {"num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
        model = BertModel(BertConfig(vocab_size=len(vocabulary), hidden_size=dimension, **sizes))
        model.embeddings.word_embeddings.weight.data *= 10  # so that words outweigh positions
        model.save_pretrained(folder)
        return str(folder)

    return make


@pytest.fixture(scope="session")
def encoder(make_encoder):
    return make_encoder()


@pytest.fixture
def retriever(tmp_path):
    """Runs the jobs for these settings, and opens what they built."""

    @contextmanager
    def opened(**settings):
        plan, search = build(Retrieval(**settings), tmp_path / "results")
        with open_retriever(SearchSpec(local=search), plan) as found:
            yield found

    return opened


@pytest.fixture(scope="session")
def ids():
    def search(retriever, text, count):
        return [passage.id for passage in retriever.search([Query(text, count)])[0]]

    return search
