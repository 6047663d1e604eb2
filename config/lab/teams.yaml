# Two agents have different habits, so that another's solution holds information. Does a debate
# teach more than revising alone? docs/results.md has the figures.
study: teams
seeds: [40, 41, 42, 43, 44, 45, 46, 47]

claims:
  - {arm: debate, baseline: start, metric: accuracy}
  - {arm: debate, baseline: alone, metric: accuracy}

data:
  source: arithmetic
  arithmetic: {problems: 20000, steps: 4, modulus: 5, slip_rate: 0.05}
  validation_size: 200
  test_size: 400

policy:
  model: lab
  lab: {habits: 0.3, critiques: false, revises: true, cooldown_steps: 200, worlds: [1, 2]}
  optimizer: {learning_rate: 4.0e-4}

roles:
  generator: {max_new_tokens: 32}

train:
  steps_per_round: 10
  problems_per_step: 16
  samples: 4
  loss: {kl: 0, average: token}

arms:
  debate: &debate
    method: marti-debate
    policies: {teammate-1: {lab: {habit_seed: 1}}}
  alone: {<<: *debate, options: {read_others: false}}
  grpo: # One model has the tokens of the team's four turns.
    method: grpo
    options: {rewards: {right: 1, block: 0}}
    train: {samples: 16}

evaluation: {samples: 1}
compute: {micro_batch: 64, micro_batch_tokens: 4096, sampling_batch: 256}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 30}
