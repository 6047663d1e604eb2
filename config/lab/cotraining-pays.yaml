# A generator finds its verifier's blind spot. Does training the verifier too beat one model, and a
# frozen verifier? Each arm has its best of five settings. docs/results.md gives the figures.
study: cotraining-pays
seeds: [0, 1, 2, 3, 4, 5, 6, 7]
rounds: 3

claims:
  - {arm: tango, baseline: grpo, metric: accuracy, basis: compute, margin: 0.05}
  - {arm: tango, baseline: frozen, metric: accuracy, basis: compute}

data:
  source: arithmetic
  arithmetic: {problems: 50000, steps: 8, modulus: 7, slip_rate: 0}
  validation_size: 200
  test_size: 500

policy:
  model: lab
  lab:
    # As a generator, the model gives each sum a wrong result nine times in ten.
    habits: 1
    habit_strength: 0.9
    # As a verifier, it knows the right results, but passes 99 of 100 wrong subtractions.
    blind_spots: 0.99
    checked_slip_rate: 0.2
    worlds: [1, 2]
    target: 0.7
    max_steps: 6000
    cooldown_steps: 800

roles:
  generator: {max_new_tokens: 56}
  evaluator: {max_new_tokens: 80}

# Each arm has more steps than this budget pays for.
train: {compute_budget: 1.3e+12, problems_per_step: 16, samples: 5, loss: {average: token}}

arms:
  grpo:
    method: grpo
    options: {rewards: {right: 1, block: 0}}
    policy: {optimizer: {learning_rate: 1.0e-4, warmup_steps: 8}}
    train: {steps_per_round: 100, samples: 8, temperature: 1.4, loss: {kl: 0}}
  frozen:
    method: tango
    options: {alpha: &alpha {start: 0.5, end: null}}
    policy: {optimizer: {learning_rate: 2.0e-3, warmup_steps: 8}}
    policies: {evaluator: {frozen: true}}
    train: {steps_per_round: 55, temperature: 1.3, loss: {kl: 0.15}}
  tango:
    method: tango
    options: {alpha: *alpha, verifications: 6}
    policy: {optimizer: {learning_rate: 1.0e-3, warmup_steps: 8}}
    policies:
      evaluator: {optimizer: {learning_rate: 1.5e-4, warmup_steps: 3}, reference: none}
    train:
      steps_per_round: 40
      temperature: 1.15
      loss: {kl: 0.05}
      # The blind spot costs the verifier nothing until the generator has mended its additions.
      warmup: [{learn: [generator], steps: 18}]
      cycle: [{learn: [generator]}, {learn: [evaluator]}]

evaluation: {samples: 1, crossplay: {problems: 100}}
compute: {micro_batch: 64, micro_batch_tokens: 4096, sampling_batch: 256}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 30}
