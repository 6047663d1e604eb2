rule generate_turns:
    """One round's responses and critiques on one split."""
    input:
        study.inputs,
    output:
        study.manifest("generate_turns"),
    threads: study.threads("generate_turns")
    resources:
        **study.resources("generate_turns"),
    message:
        "{rule}: {study.labels:{wildcards.key}}"
    shell:
        "{study.commands[generate_turns]} {wildcards.key} --minutes {resources.runtime} --gpus {resources.gpu}"
