# Can a model improve on its own questions by its own judgement? As a judge it checks every step, and
# as a solver it has habits that win a vote. docs/results.md gives the figures.
study: mae
seeds: [40, 41, 42, 43, 44, 45, 46, 47]

claims:
  - {arm: mae, baseline: start, metric: accuracy}
  - {arm: mae, baseline: votes, metric: accuracy}

data:
  source: arithmetic
  arithmetic: {problems: 20000, steps: 4, modulus: 5, slip_rate: 0.05}
  validation_size: 200
  test_size: 400

policy:
  model: lab
  lab: {habits: 0.3, proposes: true, cooldown_steps: 200, worlds: [1, 2]}
  optimizer: {learning_rate: 2.0e-4}

roles:
  generator: {max_new_tokens: 32}
  evaluator: {max_new_tokens: 44}
  proposer: {max_new_tokens: 18}
  screener: {max_new_tokens: 2}

train:
  steps_per_round: 20
  problems_per_step: 16
  samples: 5
  loss: {kl: 0, average: token}

arms:
  mae: &mae
    method: mae
    options: {trials: 1, estimator: grpo}
  votes: {<<: *mae, train: {labels: vote}} # It has no judge.

evaluation: {samples: 1, probe_problems: 0, crossplay: {problems: 0}}
compute: {micro_batch: 64, micro_batch_tokens: 4096, sampling_batch: 256}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 30}
