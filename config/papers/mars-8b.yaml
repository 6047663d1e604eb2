# MARS (arXiv 2510.04935) with Qwen3-8B. These settings are recalled, and not checked against the
# paper. It searches the live web, trains on its own questions and is graded by an LLM; this study
# uses Wikipedia, ARR's data and exact match. It has not been run. See docs/search.md.
study: mars-8b
seeds: [0]
rounds: 6 # of 26 steps: about 5,000 questions

data:
  source: nq
  merge: {hotpotqa: {source: hotpotqa}}
  validation_size: 500

retrieval: {corpus: wiki-18, index: wiki-18-e5, encoder: intfloat/e5-base-v2}

policy:
  model: Qwen/Qwen3-8B
  optimizer: {learning_rate: 1.0e-6}

roles:
  reasoner: {chat: true, max_new_tokens: 28672, max_context_tokens: 31744}
  reader: {chat: true, max_new_tokens: 8192, max_context_tokens: 31744}

train:
  steps_per_round: 26
  problems_per_step: 32
  samples: 16
  loss: {kl: 0, entropy: 0, average: sequence}

arms:
  search-r1: {method: search-r1}
  mars: &mars
    method: mars
    options: {search_turns: 10, top_k: 10, bin_tokens: 23000}
  mars-frozen-reader:
    <<: *mars
    roles: {reader: {policy: reader}}
    policies: {reader: {frozen: true}}

evaluation:
  samples: 1
  validation_problems: 512
  test_problems: 512
  datasets:
    nq: {source: nq, problems: 512}
    triviaqa: {source: triviaqa, problems: 512}
    popqa: {source: popqa, problems: 512}
    hotpotqa: {source: hotpotqa, problems: 512}
    2wiki: {source: 2wiki, problems: 512}
    musique: {source: musique, problems: 512}
    bamboogle: {source: bamboogle}

# Each job holds the index of 65 GB. docs/retrieval.md shows how one server can take its place.
compute: {sharding: zero3, vllm: {tensor_parallel: 4}} # a full context's cache takes 4.7 GB
resources:
  prepare_data: {mem_mb: 16000}
  prepare_corpus: {runtime: 480}
  build_index: {mem_mb: 96000, runtime: 720}
  models: {threads: 16, gpu: 2, mem_mb: 160000, runtime: 240}
  train_round: {gpu: 8, threads: 64, mem_mb: 800000, runtime: 720}
