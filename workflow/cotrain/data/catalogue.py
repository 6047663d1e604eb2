"""Public data sets known by name. Building the DAG imports this, so it must stay light."""

import re

from cotrain.data.entries import HUB, Entry, File, Kind
from cotrain.data.search_entries import SEARCH_ENTRIES
from cotrain.errors import UserError

LOCAL_FOLDER = "COTRAIN_DATA"  # the variable that names a folder of local copies
CONTENTS: dict[Kind, str] = {
    "problems": "problems with answers",
    "reading": "passages with questions",
    "labelled_steps": "solutions with labelled steps",
    "questions": "questions to answer by searching",
    "corpus": "passages to search",
    "index": "vectors of passages",
}
NEEDS_RETRIEVAL = f"holds {CONTENTS['questions']}, so the study needs a `retrieval` section"


def _processbench(part: str, sha256: str) -> Entry:
    return Entry(
        address=f"{HUB}/Qwen/ProcessBench/resolve/3bdcd5371ed567559a78f559c01c13a6deee7604",
        licence="Apache-2.0",
        credit="Zheng et al. 2024",
        files={"test": File(f"{part}.json", sha256)},
        kind="labelled_steps",
        folder="processbench",
    )


CATALOGUE: dict[str, Entry] = {
    "gsm8k": Entry(
        address="https://raw.githubusercontent.com/openai/grade-school-math/"
        "3101c7d5072418e28b9008a6636bde82a006892c/grade_school_math/data",
        licence="MIT",
        credit="Cobbe et al. 2021",
        files={
            "train": File(
                "train.jsonl", "17f347dc51477c50d4efb83959dbb7c56297aba886e5544ee2aaed3024813465"
            ),
            "test": File(
                "test.jsonl", "3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14"
            ),
        },
    ),
    "svamp": Entry(
        address="https://raw.githubusercontent.com/arkilpatel/SVAMP/"
        "689d7ccac74b9983a2ac7cc3b264f441b99e7c53",
        licence="MIT",
        credit="Patel et al. 2021",
        files={
            "train": File(
                "SVAMP.json", "5be77703a6d891ae476d7c082787ad361392aa02453b132516cdd5f4e7934e3e"
            ),
        },
    ),
    "math500": Entry(
        address=f"{HUB}/HuggingFaceH4/MATH-500/resolve/6e4ed1a2a79af7d8630a6b768ec859cb5af4d3be",
        licence="MIT",
        credit="Hendrycks et al. 2021; subset by Lightman et al. 2023",
        files={
            "test": File(
                "test.jsonl", "35dc41080a3680858b27fa7e0533d2d547825316fc5dafe5d316f4ccc5a06132"
            ),
        },
    ),
    "eurus2": Entry(
        address=f"{HUB}/PRIME-RL/Eurus-2-RL-Data/resolve/9776b13264b5aaa0b16495fcf086a0a8d86fd655",
        licence="MIT",
        credit="Cui et al. 2025; problems from NuminaMath-CoT",
        files={
            "train": File("train.parquet", None),
            "validation": File("validation.parquet", None),
        },
        layout="eurus",
        drop_unusable=True,
    ),
    "aime24": Entry(
        address=f"{HUB}/Maxwell-Jia/AIME_2024/resolve/8d88b2876a82a080e2f172cc9b25d0d9d2cb4792",
        licence="MIT",
        credit="Mathematical Association of America; collected by Maxwell-Jia",
        files={
            "test": File(
                "aime_2024_problems.parquet",
                "3cb34696a75837f848ea16f15a42f4130be655d5995e8cd24efcc54f4e6e1524",
            ),
        },
    ),
    "aime25": Entry(
        address=f"{HUB}/yentinglin/aime_2025/resolve/6f71d77b0b89b9dabe07ab466c51df33f514df7f/data",
        licence=None,
        credit="Mathematical Association of America; collected by yentinglin",
        files={
            "test": File(
                "train-00000-of-00001-243207c6c994e1bd.parquet",
                "b74b507c1a4de7c9fafd2c83dfe2ef7b80579bcf0e0a754a1765db0f21c205fc",
            ),
        },
    ),
    "amc23": Entry(
        address=f"{HUB}/math-ai/amc23/resolve/80815d37005feb82cd7f8fbc6901d5d3eff43057",
        licence=None,
        credit="Mathematical Association of America; collected by math-ai",
        files={
            "test": File(
                "test-00000-of-00001.parquet",
                "b696e87ba47be4e879a60fd4ef1d4aa522ba78c5ae013c6aff5cc9788a397c5e",
            ),
        },
    ),
    "xquad": Entry(
        address="https://raw.githubusercontent.com/google-deepmind/xquad/"
        "7d30520c717524000f0d9d2f9c10a069acd9d285",
        licence="CC-BY-SA-4.0",
        credit="Artetxe, Ruder and Yogatama 2020; questions by SQuAD's crowd workers "
        "(Rajpurkar et al. 2016), on text by Wikipedia's authors",
        files={
            "train": File(
                "xquad.en.json", "e4c57d1c9143aaa1c5d265ba5987a65f4e69528d2a98f29d6e75019b10344f29"
            ),
        },
        kind="reading",
    ),
    "processbench-gsm8k": _processbench(
        "gsm8k", "fb1c59dfd1e83e1c5a48dbe598db27e4bc0b8bc524a09445f2d4b69178f61349"
    ),
    "processbench-math": _processbench(
        "math", "60cb0d7a69cbec98d43cf50855b9b7e7294599c3c9a24bdd031abd18c3b6b136"
    ),
    "processbench-olympiadbench": _processbench(
        "olympiadbench", "e9d801c9f3c03f949adbfa08e90cb21ad85c0b9224bc5e98326f8215c218aa55"
    ),
    "processbench-omnimath": _processbench(
        "omnimath", "e8d7cf4512c82168dae2fe48b1718069a3002e7910af1d180a27ee0d9948ba47"
    ),
    **SEARCH_ENTRIES,
}


def catalogue_name(source: str) -> str | None:
    """The catalogue's key for a spelling such as `MATH-500`, or None for any other source."""
    return next((name for name in CATALOGUE if _plain(name) == _plain(source)), None)


def names_of(kind: Kind) -> list[str]:
    return [name for name, entry in CATALOGUE.items() if entry.kind == kind]


def check_kind(name: str, kind: Kind) -> None:
    found = CATALOGUE[name].kind
    if (found, kind) == ("questions", "problems"):
        raise UserError(f"{name} {NEEDS_RETRIEVAL}")
    if found != kind:
        raise UserError(
            f"{name} holds {CONTENTS[found]}, but {CONTENTS[kind]} are needed here; "
            f"give a file, or one of {', '.join(names_of(kind))}"
        )


def _plain(spelling: str) -> str:
    return re.sub(r"[-_\s]", "", spelling).lower()
