rule render_report:
    """Run the notebooks, and join them into one page."""
    input:
        study.inputs,
    output:
        study.manifest("render_report"),
    threads: study.threads("render_report")
    resources:
        **study.resources("render_report"),
    message:
        "{rule}: {study.labels:{wildcards.key}}"
    shell:
        "{study.commands[render_report]} {wildcards.key} --minutes {resources.runtime} --gpus {resources.gpu}"
