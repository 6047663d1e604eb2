import gzip
import hashlib
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import faiss
import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from cotrain.commands.serve import build, plan_alone
from cotrain.config.retrieval import Retrieval
from cotrain.core.passages import Query
from cotrain.core.weights import Weights
from cotrain.data.catalogue import CATALOGUE, File
from cotrain.errors import UserError
from cotrain.retrieval.dense import DenseIndex, set_breadth
from cotrain.retrieval.encoder import Encoder
from cotrain.runtime.indexes import open_searcher
from cotrain.stages import embed_corpus
from cotrain.store.atomic import read_json, write_json
from studies import Killed, digests, folders, kill_after_checkpoint

QUERIES = ["ba da", "ka", "mi lu so te"]


def encoded(folder, texts):
    """One text at a time, so without padding or sorting."""
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder)
    with torch.no_grad():
        means = [
            model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0)
            for text in texts
        ]
    return np.stack([(mean / mean.norm()).numpy() for mean in means])


@pytest.fixture(scope="module")
def vectors(encoder, texts):
    return encoded(encoder, [f"passage: {text}" for text in texts])


@pytest.fixture(scope="module")
def cosines(encoder, vectors):
    return encoded(encoder, [f"query: {text}" for text in QUERIES]) @ vectors.T


@pytest.fixture
def settings(tmp_path, write_corpus, texts, encoder):
    return {"corpus": write_corpus(tmp_path / "c.jsonl", texts), "encoder": encoder}


def best(cosines, count):
    return [[f"p{position}" for position in np.argsort(-row)[:count]] for row in cosines]


def test_the_encoder_matches_plain_transformers(encoder, texts, vectors):
    ours = Encoder(Weights(encoder))
    np.testing.assert_allclose(ours.passages(texts), vectors, atol=1e-5)
    kept = "query: " + "ka " * 252  # with the prefix and the two markers, 256 tokens
    cut = ours.queries(["ka " * 252 + "do " * 400, "ba"])
    np.testing.assert_allclose(cut, encoded(encoder, [kept, "query: ba"]), atol=1e-5)


@pytest.mark.parametrize("kind", ["flat", "hnsw"])
def test_passages_are_ranked_by_cosine(retriever, settings, cosines, kind):
    with retriever(**settings, index_kind=kind) as search:
        found = search.scored([Query(text, 3) for text in QUERIES])
        odd = search.search([Query("\ud800 \x00", 2), Query("  ", 2), Query("ka" * 9999, 1)])
    assert [[document["id"] for document, _ in hits] for hits in found] == best(cosines, 3)
    scores = [[score for _, score in hits] for hits in found]
    np.testing.assert_allclose(scores, -np.sort(-cosines)[:, :3], atol=1e-3)
    assert [len(hits) for hits in odd] == [2, 0, 1]


def test_ivf_pq_finds_the_nearest_and_never_pads(retriever, settings, cosines, ids):
    quantised = settings | {"index_kind": "ivf-pq", "pq_bytes": 16}
    with retriever(**quantised) as search:
        for text, (nearest,) in zip(QUERIES, best(cosines, 1), strict=True):
            assert nearest in ids(search, text, 3)
        assert len(ids(search, "ka", 999)) == 300
    with retriever(**quantised, search_breadth=1) as search:
        one_list = ids(search, "ka", 999)
    assert 0 < len(set(one_list)) == len(one_list) < 300


def test_impossible_quantisers_are_explained(tmp_path, settings, write_corpus, texts):
    with pytest.raises(UserError, match=r"5 does not divide .* 32"):
        build(Retrieval(**settings, index_kind="ivf-pq", pq_bytes=5), tmp_path)
    write_corpus(tmp_path / "c.jsonl", texts[:3])
    with pytest.raises(UserError, match="needs 256 passages"):
        build(Retrieval(**settings, index_kind="ivf-pq"), tmp_path)


def test_equal_passages_come_in_corpus_order():
    index = faiss.IndexFlatIP(2)
    index.add(np.array([[0, 1], [0, 1], [0, 1], [1, 0]], dtype=np.float32))
    east = SimpleNamespace(queries=lambda texts: np.array([[1, 0]] * len(texts), dtype=np.float32))
    ranked = DenseIndex(index, east).rank([Query("x", 2), Query("x", 1)])
    assert ranked == [[(3, 1), (0, 0)], [(3, 1)]]


def test_faiss_searches_with_the_threads_of_all_ranks_and_gives_them_back():
    flat, during = faiss.IndexFlatIP(2), []
    flat.add(np.eye(2, dtype=np.float32))

    def search(vectors, width):
        during.append(faiss.omp_get_max_threads())
        return flat.search(vectors, width)

    encoder = SimpleNamespace(queries=lambda texts: np.float32([[0, 1]]))
    index = DenseIndex(SimpleNamespace(search=search, ntotal=2), encoder, ranks=3)
    before = faiss.omp_get_max_threads(), torch.get_num_threads()
    assert index.rank([Query("a", 1)]) == [[(1, 1.0)]]
    assert during == [3 * before[0]]
    assert (faiss.omp_get_max_threads(), torch.get_num_threads()) == before


def test_breadth_reaches_a_graph_behind_a_transform():
    index = faiss.index_factory(8, "L2norm,HNSW4", faiss.METRIC_INNER_PRODUCT)
    set_breadth(index, 77)
    assert faiss.downcast_index(index.index).hnsw.efSearch == 77


def test_a_killed_job_loses_one_shard_at_most(tmp_path, settings, monkeypatch):
    monkeypatch.setattr(embed_corpus, "SHARD_PASSAGES", 128)
    whole, _ = build(Retrieval(**settings), tmp_path / "whole")
    kill_after_checkpoint(monkeypatch, 256)
    with pytest.raises(Killed):
        build(Retrieval(**settings), tmp_path / "killed")
    sizes, passages = [], Encoder.passages
    monkeypatch.setattr(Encoder, "passages", lambda e, t: sizes.append(len(t)) or passages(e, t))
    resumed, _ = build(Retrieval(**settings), tmp_path / "killed")
    assert sizes == [300 - 256]
    assert digests(resumed, "build_index") == digests(whole, "build_index")


def test_truncated_vectors_of_a_killed_job_are_computed_again(tmp_path, settings, monkeypatch):
    monkeypatch.setattr(embed_corpus, "SHARD_PASSAGES", 128)
    whole, _ = build(Retrieval(**settings), tmp_path / "whole")
    kill_after_checkpoint(monkeypatch, 256)
    with pytest.raises(Killed):
        build(Retrieval(**settings), tmp_path / "killed")
    (entry,) = tmp_path.glob("killed/store/embed_corpus/*")
    files = [entry / "provenance.json", *entry.glob("vectors/*")]
    for file, size in zip(files, (9, 0, 200), strict=True):
        file.write_bytes(file.read_bytes()[:size])
    resumed, _ = build(Retrieval(**settings), tmp_path / "killed")
    assert digests(resumed, "embed_corpus") == digests(whole, "embed_corpus")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"encoder": "e5@old"}, "encoder 'e5@old'"),
        ({"prefixes": ["", ""]}, "prefixes"),
        ({"corpus digest": "0"}, "corpus digest"),
        ({"format": 99}, "newer cotrain"),
    ],
)
def test_our_index_is_refused_by_its_record(tmp_path, settings, change, message):
    plan, search = build(Retrieval(**settings), tmp_path)
    record = plan.path(search.index / "provenance.json")
    write_json(record, read_json(record) | change)
    with pytest.raises(UserError, match=message), open_searcher(search, plan):
        pass


def test_our_index_file_is_refused_for_one_changed_passage(tmp_path, settings, write_corpus, texts):
    plan, search = build(Retrieval(**settings), tmp_path)
    given = Retrieval(**settings, index=str(plan.path(search.index / "index.faiss")))
    build(given, tmp_path)
    write_corpus(tmp_path / "c.jsonl", [texts[0], "changed", *texts[2:]])
    with pytest.raises(UserError, match="corpus digest"):
        build(given, tmp_path)


def prebuilt(path, vectors, factory="Flat", metric=faiss.METRIC_INNER_PRODUCT):
    index = faiss.index_factory(vectors.shape[1], factory, metric)
    rounded = vectors.astype(np.float16).astype(np.float32)
    index.train(rounded)
    index.add(rounded)
    faiss.write_index(index, str(path))
    return str(path)


@pytest.mark.parametrize("factory", ["Flat", "HNSW16", "SQ8", "IVF4,PQ4x4np", "PCA16,IVF4,Flat"])
def test_a_prebuilt_index_must_be_in_the_corpus_order(tmp_path, settings, vectors, factory):
    file = prebuilt(tmp_path / "e5.index", vectors, factory)
    plan, search = build(Retrieval(**settings, index=file), tmp_path)
    assert not folders(plan, "embed_corpus") and not list(plan.store.rglob("*.faiss"))
    with open_searcher(search, plan) as searcher:
        assert len(searcher.search([Query("ka", 200)])[0]) > 100
    shifted = np.concatenate([vectors[:200], np.roll(vectors[200:], 1, axis=0)])
    prebuilt(file, shifted, factory)
    with pytest.raises(UserError, match="another corpus, order or encoder"):
        build(Retrieval(**settings, index=file), tmp_path)


def test_other_prebuilt_mismatches(tmp_path, settings, vectors, make_encoder):
    def refused(message, **changes):
        with pytest.raises(UserError, match=message):
            build(Retrieval(**settings | changes, index=str(file)), tmp_path)

    prebuilt(file := tmp_path / "e5.index", vectors)
    refused("another corpus, order or encoder", encoder=make_encoder(seed=1))
    refused("has 32 dimensions", encoder=make_encoder(dimension=16))
    file.write_bytes(file.read_bytes()[:-1000])
    refused("not a whole faiss index")
    file.write_text("version https://git-lfs.github.com/spec/v1")
    refused("not a whole faiss index")
    prebuilt(file, vectors[:-1])
    refused("299 vectors, but the corpus 300")
    prebuilt(file, vectors, metric=faiss.METRIC_L2)
    refused("inner product")
    prebuilt(file, vectors * 3)
    refused("another corpus, order or encoder")


def test_the_published_files_by_name(tmp_path, settings, vectors, cosines, ids, publish):
    prebuilt(tmp_path / "e5.index", vectors)
    publish("wiki-18", "corpus", gzip.compress(Path(settings["corpus"]).read_bytes()))
    publish("wiki-18-e5", "index", (tmp_path / "e5.index").read_bytes())
    named = Retrieval(corpus="wiki-18", index="wiki-18-e5", encoder=settings["encoder"])
    build(named, tmp_path / "results")
    shutil.move(tmp_path / "results", tmp_path / "moved")
    plan, search = plan_alone(named, tmp_path / "moved")
    with open_searcher(search, plan) as searcher:
        assert [ids(searcher, text, 3) for text in QUERIES] == best(cosines, 3)


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Puts a small file in a catalogue entry's place, under COTRAIN_DATA."""
    monkeypatch.setenv("COTRAIN_DATA", str(tmp_path / "data"))

    def put(name, part, content):
        files = {part: File(part, hashlib.sha256(content).hexdigest())}
        entry = replace(CATALOGUE[name], address="http://127.0.0.1:1", files=files, folder=name)
        monkeypatch.setitem(CATALOGUE, name, entry)
        (tmp_path / "data" / name).mkdir(parents=True)
        (tmp_path / "data" / name / part).write_bytes(content)

    return put


@pytest.mark.slow
def test_real_e5_finds_a_paraphrase_and_notices_a_swap(tmp_path, write_corpus, ids):
    passages = [
        '"Canberra"\nCanberra is the seat of the Australian government.',
        '"Canberra"\nCanberra has dry summers and frosty winters.',
        '"Cheetah"\nThe cheetah can run at over 100 km/h.',
    ]
    given = {"corpus": write_corpus(tmp_path / "c", passages), "encoder": "intfloat/e5-small-v2"}
    plan, search = build(Retrieval(**given), tmp_path)
    with open_searcher(search, plan) as searcher:
        assert ids(searcher, "fastest land animal", 1) == ["p2"]
    bare = str(shutil.copy(plan.path(search.index / "index.faiss"), tmp_path / "e5_Flat.index"))
    build(Retrieval(**given, index=bare), tmp_path)
    write_corpus(tmp_path / "c", [passages[1], passages[0], passages[2]])
    with pytest.raises(UserError, match="another corpus, order or encoder"):
        build(Retrieval(**given, index=bare), tmp_path)
