# Two agents see half of a chain each, and share one reward. Does it pay to train both?
# docs/results.md gives the figures.
study: magrpo
seeds: [40, 41, 42, 43, 44, 45, 46, 47]

claims:
  - {arm: magrpo, baseline: start, metric: accuracy}
  - {arm: magrpo, baseline: frozen, metric: accuracy}

data:
  source: arithmetic
  arithmetic: {problems: 20000, steps: 4, modulus: 5, slip_rate: 0.05, halves: true}
  validation_size: 200
  test_size: 400

policy:
  model: lab
  lab: {habits: 0.3, critiques: false, worlds: [1, 2]}
  optimizer: {learning_rate: 4.0e-4}

roles:
  generator: {max_new_tokens: 32}

train:
  steps_per_round: 22
  problems_per_step: 32
  samples: 8
  loss: {kl: 0, average: token}

arms:
  magrpo: &team {method: magrpo, options: {turns: 1}}
  frozen: {<<: *team, policies: {teammate-1: {frozen: true}}}
  grpo: # One model sees the whole chain.
    method: grpo
    options: {rewards: {right: 1, block: 0}}

evaluation: {samples: 1, probe_problems: 0, crossplay: {problems: 0}}
compute: {micro_batch: 64, micro_batch_tokens: 4096, sampling_batch: 256}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 30}
