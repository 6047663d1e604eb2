# Does training the verifier too beat the simpler options? docs/results.md gives the figures.
study: tango
seeds: [0, 1, 2, 3, 4]
rounds: 3

data:
  source: arithmetic
  arithmetic: {problems: 50000, steps: 6, modulus: 7, slip_rate: 0.05}
  validation_size: 200
  test_size: 500

policy:
  model: lab
  # The model is taught wrong results for some sums, and mostly to take subtractions on trust.
  lab: {habits: 0.2, leniency: 0.7, max_steps: 6000}
  optimizer: {learning_rate: 4.0e-4} # grpo's best of 1, 2, 4 and 8e-4, on validation problems

roles:
  generator: {max_new_tokens: 44}
  evaluator: {max_new_tokens: 64}

train:
  steps_per_round: 10
  problems_per_step: 16
  samples: 5
  loss: {kl: 0, average: token}

arms:
  grpo: &grpo
    method: grpo
    options: {rewards: {right: 1, block: 0}}
  frozen:
    method: tango
    options: &tango
      warmup_steps: 120
      alpha: {start: 0.3, end: null}
    policies: {evaluator: {frozen: true}}
  tango:
    method: tango
    options: *tango
    # Most early solutions are wrong, and at a higher rate the verifier may learn to reject them all.
    policies: {evaluator: {optimizer: {learning_rate: 1.0e-4, warmup_steps: 10}}}
  exact:
    method: tango
    options: {<<: *tango, step_rewards: exact}
  grpo-longer: # until it has generated as many tokens as tango
    <<: *grpo
    train: {steps_per_round: 98, token_budget: 920000}

evaluation: {samples: 4, crossplay: {problems: 100}}
compute: {micro_batch: 64, micro_batch_tokens: 4096, sampling_batch: 256}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 30}
