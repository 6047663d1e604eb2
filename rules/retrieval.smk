rule prepare_corpus:
    """Download and unpack a corpus, check it, and note where each passage lies."""
    input:
        study.inputs,
    output:
        study.manifest("prepare_corpus"),
    priority: BEFORE_EVALUATION
    threads: study.threads("prepare_corpus")
    resources:
        **study.resources("prepare_corpus"),
    message:
        "{rule}: {study.labels:{wildcards.key}}"
    shell:
        "{study.commands[prepare_corpus]} {wildcards.key} --minutes {resources.runtime} --gpus {resources.gpu}"


rule embed_corpus:
    """Encode every passage, in shards."""
    input:
        study.inputs,
    output:
        study.manifest("embed_corpus"),
    priority: BEFORE_EVALUATION
    threads: study.threads("embed_corpus")
    resources:
        **study.resources("embed_corpus"),
    message:
        "{rule}: {study.labels:{wildcards.key}}"
    shell:
        "{study.commands[embed_corpus]} {wildcards.key} --minutes {resources.runtime} --gpus {resources.gpu}"


rule build_index:
    """Build a faiss or BM25 index, or check one that is already built."""
    input:
        study.inputs,
    output:
        study.manifest("build_index"),
    priority: BEFORE_EVALUATION
    threads: study.threads("build_index")
    resources:
        **study.resources("build_index"),
    message:
        "{rule}: {study.labels:{wildcards.key}}"
    shell:
        "{study.commands[build_index]} {wildcards.key} --minutes {resources.runtime} --gpus {resources.gpu}"
