# MARTI's teams beside one model that votes. The agents have different habits, so that another's
# solution holds information. Every arm generates about as many tokens.
study: teams
seeds: [0, 1, 2]
rounds: 1

data:
  source: arithmetic
  arithmetic: {problems: 50000, steps: 4, modulus: 7, slip_rate: 0.05}
  validation_size: 50
  test_size: 300

policy:
  model: lab
  lab: {habits: 0.2, leniency: 0.7, max_steps: 6000, revises: true}
  optimizer: {learning_rate: 4.0e-4}

roles:
  generator: {max_new_tokens: 32}
  evaluator: {max_new_tokens: 44}

train:
  steps_per_round: 30
  problems_per_step: 16
  samples: 4
  loss: {kl: 0, average: token}

arms:
  grpo: # its majority@4 is the control for a team's four turns
    method: grpo
    options: {rewards: {right: 1, block: 0}}
    train: {samples: 16}
  debate: &debate
    method: marti-debate
    policies:
      teammate-1: {lab: {habit_seed: 1}}
  debate-unshaped: {<<: *debate, options: {alpha: 0}}
  debate-alone: {<<: *debate, options: {read_others: false}}
  mixture:
    method: marti-mixture
    policies:
      teammate-1: {lab: {habit_seed: 1}}
      teammate-2: {lab: {habit_seed: 2}}
  chain:
    method: marti-chain
    train: {samples: 5}
    policies:
      refiner: {lab: {habit_seed: 1}}

evaluation: {samples: 4, judged_samples: 0, probe_problems: 0, crossplay: {problems: 0}}
compute: {micro_batch: 64, micro_batch_tokens: 4096, sampling_batch: 256}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 60}
