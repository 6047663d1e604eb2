# Does self-play make one model a better evaluator? It starts by passing most wrong subtractions.
# docs/results.md gives the figures.
study: selfplay
seeds: [40, 41, 42, 43, 44, 45, 46, 47]

claims:
  - {arm: selfplay, baseline: generator-only, metric: balanced_accuracy, dataset: arithmetic-by-idle}

data:
  source: arithmetic
  arithmetic: {problems: 20000, steps: 4, modulus: 5, slip_rate: 0.05}
  validation_size: 200
  test_size: 400

policy:
  model: lab
  lab: {habits: 0.3, blind_spots: 0.7, worlds: [1, 2]}
  optimizer: {learning_rate: 4.0e-4}

roles:
  generator: {max_new_tokens: 32}
  evaluator: {max_new_tokens: 44}

train:
  steps_per_round: 30
  problems_per_step: 16
  samples: 6
  loss: {kl: 0, average: token}

arms:
  idle: {method: sft}
  grpo: {method: grpo}
  selfplay: {method: selfplay-1to1}
  generator-only: # The evaluator plays, and its turns are not trained on.
    method: selfplay-1to1
    train: {cycle: [{learn: [generator]}]}

evaluation: {samples: 1, probe_problems: 0, crossplay: {problems: 0, responses_of: [idle]}}
compute: {micro_batch: 64, micro_batch_tokens: 4096, sampling_batch: 256}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 30}
