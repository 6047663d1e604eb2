# The task of cotraining-pays.yaml, with verifiers of three qualities. benchmarks/where_it_pays.py
# runs this study on chains of several lengths, and draws the results.
study: cotraining-map
seeds: [24, 28]

data:
  source: arithmetic
  arithmetic: {problems: 30000, steps: 8, modulus: 5, slip_rate: 0}
  validation_size: 200
  test_size: 500

policy:
  model: lab
  lab:
    habits: 1
    habit_strength: 0.9
    blind_spots: 0.97
    checked_slip_rate: 0.2
    worlds: [6]
    target: 0.7
    max_steps: 6000
    cooldown_steps: 600
  optimizer: {learning_rate: 7.0e-4, warmup_steps: 8}

roles:
  generator: {max_new_tokens: 56}
  evaluator: {max_new_tokens: 80}

train:
  compute_budget: 8.0e+11
  steps_per_round: 1000 # more than the budget pays for
  problems_per_step: 16
  samples: 5
  temperature: 1.1
  loss: {average: token}

arms:
  grpo: # At each length, the figure shows the level that did better on validation problems.
    method: grpo
    options: {rewards: {right: 1, block: 0}}
    sweep:
      settings:
        groups:
          policy.optimizer.learning_rate: 3.0e-4
          train: {problems_per_step: 8, samples: 16, loss: {kl: 0}}
        hot: {train: {temperature: 1.5, loss: {kl: 0.05}}}
  frozen:
    method: tango
    options: {alpha: &alpha {start: 0.5, end: null}}
    policies: {evaluator: {frozen: true}}
    # A high temperature makes the verifier's rare catches more common.
    train: {temperature: 1.5, loss: {kl: 0.05}}
    sweep: &verifiers {policies.evaluator.lab.blind_spots: [0, 0.97, 1]}
  tango:
    method: tango
    options: {alpha: *alpha, verifications: 6}
    policies:
      evaluator: {optimizer: {learning_rate: 2.0e-4, warmup_steps: 3}, reference: none}
    train:
      loss: {kl: 0.1} # It keeps right subtractions within reach while nothing rewards them.
      # The blind spot costs the verifier nothing until the generator has mended its additions.
      warmup: [{learn: [generator], steps: 8}, {learn: [generator, evaluator], steps: 24}]
      cycle: [{learn: [generator], steps: 5}, {learn: [evaluator]}]
    sweep: *verifiers

evaluation: {samples: 1, judged_samples: 0, probe_problems: 0, crossplay: {problems: 0}}
compute: {micro_batch: 64, micro_batch_tokens: 4096, sampling_batch: 256}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 30}
