# The demo: does a generator with a verifier beat GRPO at equal compute? A tiny model is trained from
# scratch, so it needs no download and no GPU. docs/results.md has the figures.
study: demo
description: >-
  The task was built so that a second role can pay: the model was taught to get each sum wrong nine
  times in ten as a generator, and to know the right results as a verifier.
seeds: [0]
rounds: 4

claims:
  - {arm: tango, baseline: grpo, metric: accuracy, basis: compute, margin: 0.05}

data: # chains of three sums modulo 5, where chance is 20%
  source: arithmetic
  arithmetic: {problems: 5000, steps: 3, modulus: 5, slip_rate: 0}
  validation_size: 200
  test_size: 400

policy:
  model: lab
  lab: {habits: 1, habit_strength: 0.9, checked_slip_rate: 0.3, target: 0.8, cooldown_steps: 300}
  optimizer: {learning_rate: 7.0e-4, warmup_steps: 8}

roles:
  generator: {max_new_tokens: 26}
  evaluator: {max_new_tokens: 35}

train:
  compute_budget: 3.0e+11 # FLOPs for each arm, which it spends in its last round
  problems_per_step: 16
  samples: 5
  temperature: 1.3
  loss: {average: token, kl: 0.05}

arms:
  grpo: # One model learns from whether its answer is right.
    method: grpo
    options: {rewards: {right: 1, block: 0}}
    train: {steps_per_round: 36}
  tango: # A verifier also judges each step, and learns in every tenth.
    method: tango
    options: {alpha: {start: 0.5, end: null}, warmup_steps: 0, generator_steps: 9}
    policies:
      evaluator: {optimizer: {learning_rate: 5.0e-5}}
    train: {steps_per_round: 22}

evaluation: {samples: 1, crossplay: {problems: 100}}
compute: {micro_batch: 64, micro_batch_tokens: 4096, sampling_batch: 256}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 30}
  pretrain: {threads: 2}
