"""The catalogue's question sets, and the corpus and index that Search-R1 searches for them."""

from cotrain.data.entries import HUB, Entry, File, JoinedFile

FLASHRAG = f"{HUB}/RUC-NLPIR/FlashRAG_datasets/resolve/bcafb8dd07d453be3cbeeeb3f78be1841bddf92c"
SEARCH_R1 = f"{HUB}/PeterJinGo"


def _flashrag(folder: str, licence: str | None, authors: str, **files: File) -> Entry:
    return Entry(
        address=f"{FLASHRAG}/{folder}",
        licence=licence,
        credit=f"{authors}; converted by FlashRAG (Jin et al. 2024)",
        files=dict(files),
        kind="questions",
        folder=f"flashrag/{folder}",
        drop_unusable=True,
    )


# Where no test answers are published, the dev split is the test split, as in Search-R1.
SEARCH_ENTRIES: dict[str, Entry] = {
    "nq": _flashrag(
        "nq",
        "CC-BY-SA-3.0",
        "Kwiatkowski et al. 2019",
        train=File(
            "train.jsonl",
            "572685d3f384d9c37479b1fb14232984c85ff13b58923c0c9442232bd5d5647b",
            9_960_189,
        ),
        validation=File("dev.jsonl", None),
        test=File(
            "test.jsonl",
            "843bebb083064abb6eb23751f2c8c187e5c448c23900b42ca92f91502a9b7488",
            487_676,
        ),
    ),
    "triviaqa": _flashrag(
        "triviaqa",
        None,
        "Joshi et al. 2017",
        train=File("train.jsonl", None),
        validation=File("dev.jsonl", None),
        test=File(
            "test.jsonl",
            "8f0891dece17a6a6472c87bf0e8c555c80673853d8dc7780be4d47158ec85290",
            4_797_585,
        ),
    ),
    "popqa": _flashrag(
        "popqa",
        None,
        "Mallen et al. 2023",
        test=File(
            "test.jsonl",
            "f976372fce3d7fe01b070357040391f10bd2710eeaa7c40d21c6574ffcad6cb8",
            8_526_089,
        ),
    ),
    "hotpotqa": _flashrag(
        "hotpotqa",
        "CC-BY-SA-4.0",
        "Yang et al. 2018",
        train=File(
            "train.jsonl",
            "a81274abafa899ec0ee073102edbe6bb694a8a1174201b4e43e2bc6c98964d1a",
            569_520_788,
        ),
        test=File(
            "dev.jsonl",
            "434ec155867019396312f3d466ce3406c71fe8a2917f49f63bb646ec5ad2ff52",
            48_191_374,
        ),
    ),
    "2wiki": _flashrag(
        "2wikimultihopqa",
        "Apache-2.0",
        "Ho et al. 2020",
        train=File("train.jsonl", None),
        test=File(
            "dev.jsonl",
            "b4d74d73d1cb3c0632c665a85e1e5060e3411968b807721618cfd2464fc905e3",
            54_682_944,
        ),
    ),
    "musique": _flashrag(
        "musique",
        "CC-BY-4.0",
        "Trivedi et al. 2022",
        train=File("train.jsonl", None),
        test=File(
            "dev.jsonl",
            "d1cc08bcc91b060ba67c1e12881789e1315fb9f85d46f03a3413dd5e0f2ed02c",
            5_620_439,
        ),
    ),
    "bamboogle": _flashrag(
        "bamboogle",
        None,
        "Press et al. 2023",
        test=File(
            "test.jsonl", "c9703dae6bb1ceb9e2df77be45da28cb12aa040d2f471507890a461296968f3f", 17_031
        ),
    ),
    "wiki-18": Entry(
        address=f"{SEARCH_R1}/wiki-18-corpus/resolve/69c1c00ffe7c5554c68d8548355cb22e46aabc51",
        licence=None,
        credit="Wikipedia's authors; passages by Karpukhin et al. 2020, packed by Jin et al. 2025",
        files={
            # Despite its name, a gzipped tar archive of one JSON Lines file.
            "corpus": File(
                "wiki-18.jsonl.gz",
                "7abd929223399cd63c52b499f289bf4f9039be1e9f8c43e1cb3938305b2317db",
                5_123_307_260,
            ),
        },
        kind="corpus",
    ),
    "wiki-18-e5": Entry(
        address=f"{SEARCH_R1}/wiki-18-e5-index/resolve/a4d31160a035f30764604f4827cd8f1d0315eb86",
        licence=None,
        credit="Jin et al. 2025",
        files={
            "index": JoinedFile(
                "e5_Flat.index",
                (
                    File(
                        "part_aa",
                        "a8a6a246951da4bbc8771a223283ef61963882a32864d9044ec00abb90fc3023",
                        42_949_672_960,
                    ),
                    File(
                        "part_ab",
                        "b6d9bc943626fe7cb44de4c849e9379e7f272ab216c0552acbcf2390cc033c11",
                        21_609_402_413,
                    ),
                ),
            ),
        },
        kind="index",
        folder="wiki-18",
    ),
}
