"""How often a HotpotQA question, as the query, finds its supporting passages. Prints JSON Lines.

The folder holds corpus.jsonl and dev.jsonl in FlashRAG's layout, with each question's
`metadata.supporting_ids`. The indexes are built by the workflow's own jobs.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any, get_args

from cotrain.commands.serve import build
from cotrain.config.retrieval import IndexKind, Retrieval
from cotrain.core.passages import Query
from cotrain.runtime.indexes import open_searcher
from cotrain.runtime.runner import quieten_libraries


def recall(
    settings: Retrieval, results: Path, questions: list[dict[str, Any]], topk: int
) -> dict[str, float]:
    plan, search = build(settings, results)
    with open_searcher(search, plan) as searcher:
        found = searcher.search([Query(row["question"], topk) for row in questions])
    shares = [
        fmean(name in {hit.id for hit in hits} for name in row["metadata"]["supporting_ids"])
        for row, hits in zip(questions, found, strict=True)
    ]
    return {
        "recall": round(fmean(shares), 3),
        "at_least_one": round(fmean(share > 0 for share in shares), 3),
        "all": round(fmean(share == 1 for share in shares), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(os.environ.get("COTRAIN_DATA", ""), "hotpotqa")
    parser.add_argument("--folder", type=Path, default=default)
    parser.add_argument("--encoder", default="intfloat/e5-small-v2")
    parser.add_argument("--topk", type=int, default=3)
    parser.add_argument(
        "--results-dir", type=Path, help="to reuse a study's vectors, or keep these"
    )
    given = parser.parse_args()
    if not (given.folder / "dev.jsonl").is_file():
        parser.error(f"{given.folder} holds no dev.jsonl; set COTRAIN_DATA or --folder")
    quieten_libraries()
    with (given.folder / "dev.jsonl").open(encoding="utf-8") as file:
        questions = [json.loads(line) for line in file]
    corpus = str(given.folder / "corpus.jsonl")
    indexes = {"bm25": Retrieval(corpus=corpus, method="bm25")} | {
        kind: Retrieval(corpus=corpus, encoder=given.encoder, index_kind=kind)
        for kind in get_args(IndexKind)
    }
    with tempfile.TemporaryDirectory() as scratch:
        for name, settings in indexes.items():
            figures = recall(settings, given.results_dir or Path(scratch), questions, given.topk)
            print(json.dumps({"index": name, "questions": len(questions)} | figures), flush=True)


if __name__ == "__main__":
    main()
