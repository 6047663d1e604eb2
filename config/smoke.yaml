# Every stage, for two rounds, as fast as possible. The model is too small to learn much.
study: smoke
seeds: [0]
rounds: 2

data:
  source: arithmetic
  arithmetic: {problems: 300, steps: 2, modulus: 5}
  validation_size: 16
  test_size: 16

policy:
  model: lab
  lab: {layers: 1, width: 32, batch_size: 16, learning_rate: 1.0e-2, max_steps: 250}
  sft: {data: mix, steps: 4, batch_size: 8, critiques: {solver: base, problems: 64}}
  optimizer: {learning_rate: 1.0e-3}

roles:
  generator: {max_new_tokens: 20}
  evaluator: {max_new_tokens: 26}

train: {steps_per_round: 3, problems_per_step: 4, samples: 4}

arms:
  grpo: {method: grpo}
  selfplay: {method: selfplay-1toN, options: {critiques: 2}}

evaluation: {samples: 2, probe_problems: 2}
compute: {micro_batch: 64, micro_batch_tokens: 4096}
resources:
  models: {threads: 1, gpu: 1, mem_mb: 3000, runtime: 10}
