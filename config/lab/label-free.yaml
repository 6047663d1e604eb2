# How much of the gain from gold answers can be had without them?
study: label-free
seeds: [0, 1, 2]
rounds: 2

data:
  source: arithmetic
  arithmetic: {problems: 50000, steps: 6, modulus: 7, slip_rate: 0.05}
  validation_size: 200
  test_size: 500

policy:
  model: lab
  # The faults of tango.yaml. A vote cannot see through a habit, and its verifier checks little
  # but additions.
  lab: {habits: 0.2, leniency: 0.7, max_steps: 6000, proposes: true}
  optimizer: {learning_rate: 4.0e-4}

roles:
  generator: {max_new_tokens: 44}
  evaluator: {max_new_tokens: 64}
  proposer: {max_new_tokens: 24}
  screener: {max_new_tokens: 2}

train:
  steps_per_round: 30
  problems_per_step: 16
  samples: 5
  loss: {kl: 0, average: token}

arms:
  grpo:
    method: grpo
    options: {rewards: {right: 1, block: 0}}
  ttrl:
    method: ttrl
    train: {votes: 10}
  tango:
    method: tango
    options: &tango {warmup_steps: 0, alpha: {start: 0.3, end: null}, outcome_reward: verifier}
    # Without KL, the generator drifts into errors that the verifier cannot see.
    train: {labels: vote, loss: {kl: 0.05}}
    policies:
      evaluator: # at a higher rate, the votes teach it to accept the habits
        optimizer: &slow {learning_rate: 1.0e-5}
  tango-careful: # the same generator, with a verifier that was pretrained to check every step
    method: tango
    options: *tango
    train: {labels: vote}
    policies:
      evaluator: {lab: {leniency: 0, proposes: false}, optimizer: *slow}
  mae:
    method: mae
    # Half of its questions are from the training set, so that its labels can be checked.
    options: {trials: 1, estimator: grpo, pool_share: 0.5}

evaluation: {samples: 4, judged_samples: 1, crossplay: {problems: 0}}
compute: {micro_batch: 64, micro_batch_tokens: 4096, sampling_batch: 256}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 30}
