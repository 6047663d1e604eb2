rule train_round:
    """One round of one arm and seed."""
    input:
        study.inputs,
    output:
        study.manifest("train_round"),
    priority: BEFORE_EVALUATION
    threads: study.threads("train_round")
    resources:
        **study.resources("train_round"),
    message:
        "{rule}: {study.labels:{wildcards.key}}"
    shell:
        "{study.commands[train_round]} {wildcards.key} --minutes {resources.runtime} --gpus {resources.gpu}"
