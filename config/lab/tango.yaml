# The verifier passes most wrong subtractions, which costs it little until the generator has mended
# its additions. Does it pay to go on training it after its warm-up? docs/results.md has the figures.
study: tango
seeds: [40, 41, 42, 43, 44, 45, 46, 47]

claims:
  - {arm: tango, baseline: frozen, metric: accuracy}

data:
  source: arithmetic
  arithmetic: {problems: 20000, steps: 6, modulus: 5, slip_rate: 0}
  validation_size: 200
  test_size: 400

policy:
  model: lab
  lab:
    habits: 1
    habit_strength: 0.9
    blind_spots: 0.9
    checked_slip_rate: 0.2
    worlds: [1, 2]
    target: 0.7
    cooldown_steps: 300
  optimizer: {learning_rate: 7.0e-4, warmup_steps: 8}

roles:
  generator: {max_new_tokens: 44}
  evaluator: {max_new_tokens: 64}

train:
  steps_per_round: 58
  problems_per_step: 16
  samples: 5
  temperature: 1.1
  loss: {kl: 0.05, average: token}

arms:
  tango: &tango
    method: tango
    options: &options
      warmup_steps: 4
      generator_steps: 1
      alpha: {start: 0.5, end: null}
    policies:
      evaluator: {optimizer: {learning_rate: 2.0e-4, warmup_steps: 3}, reference: none}
  frozen: # after the same warm-up
    <<: *tango
    options: {<<: *options, verifier_steps: 0}

evaluation: {samples: 1, judged_samples: 0, probe_problems: 0, crossplay: {problems: 0}}
compute: {micro_batch: 64, micro_batch_tokens: 4096, sampling_batch: 256}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 30}
