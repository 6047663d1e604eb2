# Tango's settings, one at a time. The model has wrong habits, and mostly trusts subtractions.
# Run one sweep with, for example, `--config only_arms=grpo,alpha`.
study: tango-sweeps
seeds: [0, 1, 2]
rounds: 1

data:
  source: arithmetic
  arithmetic: {problems: 50000, steps: 6, modulus: 7, slip_rate: 0.05}
  validation_size: 200
  test_size: 500

policy:
  model: lab
  lab: {habits: 0.2, leniency: 0.7, max_steps: 6000}
  optimizer: {learning_rate: 4.0e-4}

roles:
  generator: {max_new_tokens: 44}
  evaluator: {max_new_tokens: 64}

train:
  steps_per_round: 30
  problems_per_step: 16
  samples: 5
  loss: {kl: 0, average: token}

arms:
  grpo:
    method: grpo
    options: {rewards: {right: 1, block: 0}}
  alpha: &tango
    method: tango
    options: {warmup_steps: 120, alpha: {start: 0.3, end: null}}
    policies: {evaluator: {optimizer: {learning_rate: 1.0e-4, warmup_steps: 10}}}
    sweep: {options.alpha.start: [0.1, 0.3, 1.0]}
  ratio: # without the warm-up, which would dwarf the verifier's other steps
    <<: *tango
    options: {warmup_steps: 0, alpha: {start: 0.3, end: null}}
    sweep: {options.generator_steps: [1, 3, 10]}
  size:
    <<: *tango
    sweep: {policy.lab.width: [48, 64, 96]}
  unequal:
    <<: *tango
    sweep:
      larger:
        generator: {policies.generator.lab.width: 96, policies.evaluator.lab.width: 48}
        verifier: {policies.generator.lab.width: 48, policies.evaluator.lab.width: 96}
  sft: # its demonstrations have the slips, and not the habits
    <<: *tango
    sweep:
      generator:
        base: {}
        tuned: {policies.generator.sft: {steps: 10, batch_size: 32}}

evaluation: {samples: 2, test_problems: 200, crossplay: {problems: 100}}
compute: {micro_batch: 64, micro_batch_tokens: 4096, sampling_batch: 256}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 30}
