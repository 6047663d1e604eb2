"""A tiny study for each family of methods."""

from pathlib import Path
from typing import Any

import torch
from transformers import BertConfig, BertModel, BertTokenizer

from cotrain.config.data import Facts
from cotrain.config.load import load_study
from cotrain.config.policy import LabModel
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.planner import make_plan
from cotrain.tasks.lab.facts import FactsTask

ROOT = Path(__file__).parents[1]
SMOKE = "config/smoke.yaml"
PEOPLE = 60
COMMON = {
    "policy.lab": {"layers": 1, "width": 32, "batch_size": 8, "max_steps": 60, "target": 1},
    "policy.lab.learning_rate": 1e-2,
    "train.steps_per_round": 3,
    "compute.checkpoint_seconds": 0,  # so that many kills fall in the writing of one
    "report.notebooks": ["results"],
}
FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "self-play": (
        SMOKE,
        {
            "policy.lab.max_steps": 250,  # until it writes answers worth a critique
            "arms.tango": {"method": "tango", "options": {"warmup_steps": 1}},
            "arms.tango.options.replay": {"share": 0.5, "capacity": 20},
            "only_arms": ["selfplay", "tango"],
        },
    ),
    "label-free": (
        SMOKE,
        {
            "policy.lab.proposes": True,
            "policy.lab.max_steps": 150,
            "policy.sft": None,
            "arms.ttrl": {"method": "ttrl", "train": {"votes": 6}},
            "arms.mae": {"method": "mae", "options": {"trials": 2, "min_quality": 0}},
            "arms.mae.roles.proposer.max_new_tokens": 12,
            "arms.mae.roles.screener.max_new_tokens": 2,
            "only_arms": ["ttrl", "mae"],
        },
    ),
    "learned-rewards": (
        SMOKE,
        {
            "policy.lab.max_steps": 150,
            "policy.sft": None,
            "arms.prime.method": "prime",
            "arms.cooper.method": "cooper",
            "arms.cooper.options": {"warmup_steps": 1, "negatives": "sampled"},
            "arms.spin.method": "spin",
            "arms.magrpo.method": "magrpo",
            "only_arms": ["prime", "cooper", "spin", "magrpo"],
        },
    ),
    "search": (
        "config/lab/search.yaml",
        {
            "data": {"facts": {"people": PEOPLE}, "validation_size": 8, "test_size": 8},
            "rounds": 2,
            "policy.lab.max_steps": 150,
            "policy.lab.cooldown_steps": 0,
            "retrieval.method": "dense",
            "train.problems_per_step": 4,
            "train.loss.kl": 0.001,
            "arms.mars.options.bin_tokens": 24,
            "only_arms": ["search-r1", "arr", "mars"],
        },
    ),
    "agents": (
        "config/lab/hierarchy.yaml",
        {
            "environment.trajectories": {"variations": 72, "failed": 1},  # two shards
            "rounds": 2,
            "policy.sft": {"steps": 4, "batch_size": 4},
            "train.problems_per_step": 3,
            "evaluation": {"validation_problems": 4, "test_problems": 8, "max_steps": 6},
            "arms.multi2.options": {"segments": 6, "critic_warmup": 1, "planner_learns": True},
            "arms.multi2.options.online": {"after_rounds": 1, "max_steps": 6},
            "arms.multi2.options.online.keep_unrewarded": 0.5,
            "arms.flat.options": {"segments": 4, "critic_warmup": 0},
            "only_arms": ["multi2", "flat"],
        },
    ),
}


def study_of(family: str, results: Path) -> tuple[Path, dict[str, Any]]:
    """The study file, and what `--config` would add to it."""
    file, changes = FAMILIES[family]
    if family == "search":
        changes = changes | {"retrieval.encoder": str(results.parent / "encoder")}
    return ROOT / file, {"results_dir": str(results), "seeds": [0], "set": COMMON | changes}


def plan_of(family: str, results: Path) -> Plan:
    file, overrides = study_of(family, results)
    return make_plan(load_study([file], overrides))


def save_encoder(folder: Path) -> None:
    """A BERT with random weights, whose vectors reflect which words a text has."""
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    words = sorted(
        {word.lower() for word in FactsTask(Facts(people=PEOPLE)).vocabulary(LabModel())}
    )
    vocabulary = {token: number for number, token in enumerate(special + words)}
    BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    model = BertModel(BertConfig(vocab_size=len(vocabulary), hidden_size=64, **sizes))
    model.embeddings.word_embeddings.weight.data *= 10
    model.save_pretrained(folder)
