rule prepare_data:
    """Read or generate problems, and fix their splits."""
    input:
        study.inputs,
    output:
        study.manifest("prepare_data"),
    priority: BEFORE_EVALUATION
    threads: study.threads("prepare_data")
    resources:
        **study.resources("prepare_data"),
    message:
        "{rule}: {study.labels:{wildcards.key}}"
    shell:
        "{study.commands[prepare_data]} {wildcards.key} --minutes {resources.runtime} --gpus {resources.gpu}"


rule pretrain:
    """Train the lab's tiny model from scratch."""
    input:
        study.inputs,
    output:
        study.manifest("pretrain"),
    priority: BEFORE_EVALUATION
    threads: study.threads("pretrain")
    resources:
        **study.resources("pretrain"),
    message:
        "{rule}: {study.labels:{wildcards.key}}"
    shell:
        "{study.commands[pretrain]} {wildcards.key} --minutes {resources.runtime} --gpus {resources.gpu}"
