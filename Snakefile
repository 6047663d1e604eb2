from pathlib import Path

from snakemake.utils import min_version

from cotrain.driver import Driver
from cotrain.pipeline.resources import DATASET_JOBS

min_version("9.27")

# Not `configfile:`, because Snakemake would merge the demo into the user's study.
study = Driver(workflow, default_study=Path(workflow.basedir, "config", "config.yaml"))

# Training is one long chain, and evaluation can fill the gaps beside it.
BEFORE_EVALUATION = 1


onstart:
    study.check_ready(workflow.dag)


wildcard_constraints:
    key="[0-9a-f]+",


include: "rules/data.smk"
include: "rules/retrieval.smk"
include: "rules/sft.smk"
include: "rules/train.smk"
include: "rules/generate.smk"
include: "rules/evaluate.smk"
include: "rules/report.smk"


localrules:
    all,
    data,
    sft,
    train,
    generate,
    evaluate,
    report,
    rerun,


rule all:
    default_target: True
    input:
        study.through("report"),


rule data:
    input:
        study.through("data"),


rule sft:
    input:
        study.through("sft"),


rule train:
    input:
        study.through("train"),


rule generate:
    input:
        study.through("generate"),


rule evaluate:
    input:
        study.through("evaluate"),


rule report:
    input:
        study.through("report"),


# What `cotrain rerun` has selected.
rule rerun:
    input:
        study.to_rerun,
