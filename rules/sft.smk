rule generate_dataset:
    """Generate a data set: an expert's trajectories, critiques, or a stage of a method."""
    input:
        study.inputs,
    output:
        study.manifest("{kind}"),
    wildcard_constraints:
        kind="|".join(DATASET_JOBS),
    priority: BEFORE_EVALUATION
    threads: lambda wildcards: study.threads(wildcards.kind)
    resources:
        **study.dataset_resources(),
    message:
        "{wildcards.kind}: {study.labels:{wildcards.key}}"
    shell:
        "{study.commands[generate_dataset]} {wildcards.key} --minutes {resources.runtime} --gpus {resources.gpu}"


rule train_sft:
    """Fit a policy to worked solutions, demonstrations or generated data sets."""
    input:
        study.inputs,
    output:
        study.manifest("train_sft"),
    priority: BEFORE_EVALUATION
    threads: study.threads("train_sft")
    resources:
        **study.resources("train_sft"),
    message:
        "{rule}: {study.labels:{wildcards.key}}"
    shell:
        "{study.commands[train_sft]} {wildcards.key} --minutes {resources.runtime} --gpus {resources.gpu}"
