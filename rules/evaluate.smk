rule score_turns:
    """Grade those responses, and compute their metrics."""
    input:
        study.inputs,
    output:
        study.manifest("score_turns"),
    threads: study.threads("score_turns")
    resources:
        **study.resources("score_turns"),
    message:
        "{rule}: {study.labels:{wildcards.key}}"
    shell:
        "{study.commands[score_turns]} {wildcards.key} --minutes {resources.runtime} --gpus {resources.gpu}"


rule collect_tables:
    """Gather all metrics, with intervals and comparisons."""
    input:
        study.inputs,
    output:
        study.manifest("collect_tables"),
    threads: study.threads("collect_tables")
    resources:
        **study.resources("collect_tables"),
    message:
        "{rule}: {study.labels:{wildcards.key}}"
    shell:
        "{study.commands[collect_tables]} {wildcards.key} --minutes {resources.runtime} --gpus {resources.gpu}"
