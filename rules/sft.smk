rule write_critiques:
    """Make the evaluator's SFT data from the generator's samples."""
    input:
        study.inputs,
    output:
        study.manifest("write_critiques"),
    priority: BEFORE_EVALUATION
    threads: study.threads("write_critiques")
    resources:
        **study.resources("write_critiques"),
    message:
        "{rule}: {study.labels:{wildcards.key}}"
    shell:
        "{study.commands[write_critiques]} {wildcards.key} --minutes {resources.runtime} --gpus {resources.gpu}"


rule train_sft:
    """Tune a policy on worked solutions, critiques or both."""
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
