# Do token rewards that are learned from outcomes teach faster than the outcomes alone?
# docs/results.md gives the figures.
study: prime
seeds: [40, 41, 42, 43, 44, 45, 46, 47]

claims:
  - {arm: prime, baseline: outcomes, metric: accuracy}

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
  steps_per_round: 12
  problems_per_step: 48
  samples: 4
  loss: {kl: 0, average: token}

arms:
  prime: &prime
    method: prime
    options: {beta: 5} # A response has few uncertain tokens, so its log-ratio is small.
    policies: {scorer: {optimizer: {learning_rate: 1.0e-4}}}
  outcomes: # A scorer that stays at its start gives no token rewards, which leaves filtered RLOO.
    method: prime
    train: {cycle: [{learn: [generator]}]}
  warm: # The scorer first learns from more outcomes than the other arms ever see.
    <<: *prime
    train: {warmup: [{learn: [scorer], steps: 30}], count: generator}

evaluation: {samples: 1, probe_problems: 0, crossplay: {problems: 0}}
compute: {micro_batch: 64, micro_batch_tokens: 4096, sampling_batch: 256}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 30}
