"""Public data sets known by name. Building the DAG imports this, so it must stay light."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class File:
    name: str
    sha256: str


@dataclass(frozen=True)
class Entry:
    address: str  # of the publisher's folder that holds the files
    licence: str
    credit: str
    files: dict[str, File]  # by split

    @property
    def checksums(self) -> dict[str, str]:
        return {split: file.sha256 for split, file in self.files.items()}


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
        address="https://huggingface.co/datasets/HuggingFaceH4/MATH-500/resolve/main",
        licence="MIT",
        credit="Hendrycks et al. 2021; subset by Lightman et al. 2023",
        files={
            "test": File(
                "test.jsonl", "35dc41080a3680858b27fa7e0533d2d547825316fc5dafe5d316f4ccc5a06132"
            ),
        },
    ),
}


def catalogue_name(source: str) -> str | None:
    """The catalogue's key for a spelling such as `MATH-500`, or None for any other source."""
    name = re.sub(r"[-_\s]", "", source).lower()
    return name if name in CATALOGUE else None
