import subprocess
import sys

import pytest

from cotrain.commands.serve import build, plan_alone
from cotrain.config.retrieval import Retrieval
from cotrain.config.training import Compute
from cotrain.errors import UserError
from cotrain.pipeline import plan_retrieval
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.plan_retrieval import plan_search
from cotrain.pipeline.reconcile import reconcile
from cotrain.pipeline.retrieval_specs import SearchSpec
from cotrain.runtime.indexes import open_retriever, titles_of
from cotrain.runtime.runner import run_job
from cotrain.tasks import TaskSpec
from studies import keys, plan_of

URL = "http://127.0.0.1:1"


@pytest.fixture
def corpus(tmp_path, write_corpus):
    return write_corpus(tmp_path / "c.jsonl", ['"Ka"\nmi', "Do\nlu", '"An"\nmi'])


@pytest.fixture
def planned(tmp_path, corpus):
    def plan_with(generated=None, **settings):
        retrieval = Retrieval(**{"corpus": corpus} | settings)
        plan = Plan(
            study="s",
            results_dir="results",
            workdir=tmp_path,
            task=TaskSpec(name="math"),
            compute=Compute(),
            resources={},
            retrieval=retrieval,
        )
        return plan, plan_search(plan, retrieval, [tmp_path], generated)

    return plan_with


def test_index_and_search_settings_never_embed_again(planned):
    variants = [
        {},
        {"index_kind": "hnsw"},
        {"index_kind": "hnsw", "search_breadth": 9},
        {"index_kind": "ivf-pq"},
        {"index_kind": "ivf-pq", "pq_bytes": 8},
    ]
    plans, searches = zip(*(planned(**variant) for variant in variants), strict=True)
    assert len({key for plan in plans for key in keys(plan, "embed_corpus")}) == 1
    assert len({key for plan in plans for key in keys(plan, "build_index")}) == 4
    assert len(set(searches)) == 5
    assert keys(planned(encoder="a/b")[0], "embed_corpus") != keys(plans[0], "embed_corpus")


def test_a_server_may_move_without_changing_a_key(planned):
    plan, search = planned(corpus="wiki", url=URL)
    moved = planned(corpus="wiki", url=f"{URL}0", token_env="T", attempts=2, timeout_seconds=1)[1]
    assert search == moved != planned(corpus="other", url=URL)[1]
    assert not plan.jobs and titles_of(search, plan, ["p0"]) == {}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"corpus": None}, "corpus: this key is required"),
        ({"corpus": "missing.jsonl"}, "corpus: there is no file missing.jsonl; .* wiki-18"),
        ({"corpus": "gsm8k"}, "gsm8k holds problems"),
        ({"index": "wiki-18"}, "wiki-18 holds .* wiki-18-e5"),
        ({"encoder": "./nowhere"}, "encoder: there is no folder"),
        ({"method": "bm25", "index_kind": "hnsw"}, "index_kind: only for method dense"),
        ({"index": "wiki-18-e5", "index_kind": "hnsw"}, "index_kind: .* already built"),
        ({"index_kind": "hnsw", "pq_bytes": 8}, "pq_bytes: only for index_kind ivf-pq"),
        ({"search_breadth": 9}, "search_breadth: only for"),
        ({"token_env": "T"}, "token_env: only for a server"),
        ({"url": URL, "index": "wiki-18-e5"}, "index: .* the server decides"),
    ],
)
def test_contradictions_are_refused(planned, settings, message):
    with pytest.raises(UserError, match=message):
        planned(**settings)


def test_a_missing_extra_shows_while_planning(planned, monkeypatch):
    monkeypatch.setattr(plan_retrieval, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"pip install .*\[retrieval\]'"):
        planned()
    planned(url=URL)  # a client needs none


def test_a_generated_corpus_is_indexed_again_when_it_changes(tmp_path, write_corpus, ids, planned):
    plan = plan_of(tmp_path / "results")
    maker = plan.jobs[keys(plan, "prepare_data")[0]]
    plan.jobs = {maker.key: maker}
    generated = plan.add(maker.spec(), maker.label) / "corpus.jsonl"
    search = plan_search(plan, Retrieval(), [], generated)
    for word in ("ka", "do"):  # of one length, so the passages' places stay the same
        plan.entry(maker.key).begin({})
        write_corpus(plan.path(generated), [f"title\n{word}"])
        plan.entry(maker.key).commit({}, {}, {})
        for job in reconcile(plan):
            run_job(plan, job)
        with open_retriever(search, plan) as retriever:
            assert ids(retriever, word, 3) == ["p0"]
    assert plan_search(plan, Retrieval(method="dense"), [], generated).local.encoder
    with pytest.raises(UserError, match="generates its own corpus"):
        planned(generated)


def test_titles(tmp_path, corpus):
    plan, search = build(Retrieval(corpus=corpus, method="bm25"), tmp_path)
    assert titles_of(SearchSpec(local=search), plan, {"p2", "p1", "x"}) == {"p1": "Do", "p2": "An"}


def test_the_server_finds_what_a_study_has_built(tmp_path, corpus, planned):
    plan, _ = planned(method="bm25")
    for job in plan.jobs.values():
        run_job(plan, job)
    served, _ = plan_alone(Retrieval(corpus=corpus, method="bm25"), tmp_path / "results")
    assert reconcile(served) == []


def test_only_embedding_asks_for_a_gpu(tmp_path):
    resources = plan_of(tmp_path, resources={"models": {"gpu": 4, "mem_mb": 9000}}).resources
    rules = ("prepare_corpus", "embed_corpus", "build_index")
    asked = [(resources[rule].gpu, resources[rule].mem_mb) for rule in rules]
    assert asked == [(0, 4000), (1, 9000), (0, 9000)]


def test_planning_imports_no_engine(tmp_path, corpus):
    script = f"""
import pathlib, sys
import cotrain.cli, cotrain.runtime.indexes
from cotrain.commands.serve import Retrieval, plan_alone
for method in ("dense", "bm25"):
    plan_alone(Retrieval(corpus={corpus!r}, method=method), pathlib.Path({str(tmp_path)!r}))
assert not {{"torch", "faiss", "bm25s", "fastapi"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
