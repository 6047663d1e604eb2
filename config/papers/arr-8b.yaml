# The settings of ARR (arXiv 2601.04651) for Qwen3-8B, from its published code.
# This study has not been run. Its method lists the departures in its docstring.
study: arr-8b
seeds: [0]
rounds: 8 # of 25 steps: the published curves end near step 200

data:
  source: nq
  merge: {hotpotqa: {source: hotpotqa}}
  validation_size: 500

retrieval: {corpus: wiki-18, index: wiki-18-e5, encoder: intfloat/e5-base-v2}

policy:
  model: Qwen/Qwen3-8B
  # The warm-up is 28.5% of 3,000 steps, so the published runs end inside it.
  optimizer: {learning_rate: 1.0e-6, weight_decay: 0.01, max_grad_norm: 1, warmup_steps: 855}

roles:
  reasoner: &role {chat: true, max_new_tokens: 1024, max_context_tokens: 4096}
  verifier: *role
  answerer: {chat: true, max_new_tokens: 64}

train:
  steps_per_round: 25
  problems_per_step: 32
  samples: 5
  temperature: 1 # the paper's reasoner has 0.7, but here all roles share one
  loss: {kl: 0.001, unbiased_kl: false, clip: 0.2, average: token}

arms:
  search-r1: {method: search-r1}
  arr: {method: arr} # its defaults are the paper's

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
compute: {sharding: zero3, vllm: {tensor_parallel: 2, memory_share: 0.3}}
resources:
  prepare_data: {mem_mb: 16000}
  prepare_corpus: {runtime: 480}
  build_index: {mem_mb: 96000, runtime: 720}
  models: {threads: 16, gpu: 1, mem_mb: 160000, runtime: 240}
  train_round: {gpu: 8, threads: 64, mem_mb: 800000, runtime: 720}
