"""The jobs that prepare a study's problems."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from cotrain.config.data import ARITHMETIC, Arithmetic, Data
from cotrain.config.study import Study
from cotrain.data.catalogue import CATALOGUE, Kind, catalogue_name, check_kind, names_of
from cotrain.errors import UserError
from cotrain.pipeline.keys import Ref
from cotrain.pipeline.locations import find_file
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.specs import DataSpec

HUB_PREFIX = "hf:"
OWN_DATASET = "data"


def plan_datasets(plan: Plan, study: Study, roots: Sequence[Path]) -> dict[str, Ref]:
    """By the name that tables give them, the training data first."""
    main = plan.add(_spec(plan, study.data, roots, "data"), f"data {_name(study.data.source)}")
    datasets = {_name(study.data.source): main}
    for name, source in study.evaluation.datasets.items():
        at = f"evaluation.datasets.{name}"
        if name in datasets:
            raise UserError(f"{at}: the training data already has this name")
        if source.source == ARITHMETIC or study.data.source == ARITHMETIC:
            raise UserError(f"{at}: {ARITHMETIC} cannot be combined with other data sets")
        spec = _spec(
            plan, Data(**source.model_dump(exclude={"problems"})), roots, at, main / "train.parquet"
        )
        datasets[name] = plan.add(spec, f"data {name}")
    return datasets


def plan_labelled_sets(
    plan: Plan, study: Study, roots: Sequence[Path], taken: Collection[str]
) -> dict[str, Ref]:
    """ProcessBench files, by name."""
    sets = {}
    for name, settings in study.evaluation.processbench.items():
        at = f"evaluation.processbench.{name}"
        if name in taken:
            raise UserError(f"{at}: another data set already has this name")
        if ARITHMETIC in (settings.source, study.data.source):
            raise UserError(f"{at}: {ARITHMETIC} cannot be combined with other data sets")
        spec = _spec(plan, Data(source=settings.source), roots, at, kind="labelled_steps")
        sets[name] = plan.add(spec, f"data {name}")
    return sets


def _name(source: str) -> str:
    return catalogue_name(source) or re.sub(r"[^\w.+-]+", "-", Path(source).stem) or OWN_DATASET


def _spec(
    plan: Plan,
    data: Data,
    roots: Sequence[Path],
    at: str,
    training: Ref | None = None,
    kind: Kind = "problems",
) -> DataSpec:
    files = {
        split: plan.add_file(find_file(name, roots, f"{at}.{split}_file"))
        for split, name in (("validation", data.validation_file), ("test", data.test_file))
        if name
    }
    source, checksums = data.source, {}
    if name := catalogue_name(source):
        check_kind(name, kind)
        source, checksums = name, CATALOGUE[name].checksums
    elif source == ARITHMETIC:
        if files:
            raise UserError(f"{at}.{min(files)}_file: {ARITHMETIC} makes all of its own problems")
    elif kind != "problems" or not source.startswith(HUB_PREFIX):
        others = names_of(kind) + [ARITHMETIC, "hf:owner/name"] * (kind == "problems")
        hint = f"; other sources are {', '.join(others)}"
        files["source"] = plan.add_file(find_file(source, roots, f"{at}.source", hint))
        source = ""
    if not source.startswith(HUB_PREFIX) and (data.subset or data.revision):
        raise UserError(f"{at}.{'subset' if data.subset else 'revision'}: only for hf: sources")
    settings = data.model_copy(
        update={
            "source": source,
            "validation_file": None,
            "test_file": None,
            "arithmetic": data.arithmetic if source == ARITHMETIC else Arithmetic(),
        }
    )
    return DataSpec(
        settings=settings,
        files=files,
        checksums=checksums,
        training=training,
        labelled_steps=kind == "labelled_steps",
    )
