# Does a new opponent in each iteration beat training as long against the first?
# docs/results.md gives the figures.
study: spin
seeds: [40, 41, 42, 43, 44, 45, 46, 47]
rounds: 3

claims:
  - {arm: spin, baseline: one-iteration, metric: sampled_accuracy, basis: tokens}

data:
  source: arithmetic
  arithmetic: {problems: 20000, steps: 4, modulus: 5, slip_rate: 0.05}
  validation_size: 200
  test_size: 400

policy:
  model: lab
  lab: {habits: 0.3, critiques: false, worlds: [1, 2]}
  optimizer: {learning_rate: 4.0e-4}

roles:
  generator: {max_new_tokens: 32}

train:
  steps_per_round: 10
  problems_per_step: 16

arms:
  spin: {method: spin, options: {beta: 1}}
  one-iteration: # It spends the tokens of all three rounds in the first.
    method: spin
    options: {beta: 3}
    train: {steps_per_round: 40, token_budget: 13440}
  sft:
    method: sft
    roles: {evaluator: null}
    policy: {sft: {steps: 30, batch_size: 16, learning_rate: 4.0e-4, per_seed: true}}

evaluation: {samples: 1, probe_problems: 0, crossplay: {problems: 0}}
compute: {micro_batch: 64, micro_batch_tokens: 4096, sampling_batch: 256}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 30}
