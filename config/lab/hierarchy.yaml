# Offline RL against imitation, on mostly careless trajectories. docs/agents.md describes the world.
study: hierarchy
seeds: [40, 41, 42, 43, 44, 45, 46, 47]

claims:
  - {arm: multi2, baseline: imitation, metric: success}

data: {source: house}
environment:
  unseen_tasks: [wash-heat]
  # Most episodes reach into a closed container without opening it, and imitation copies that.
  trajectories: {variations: 400, perturbed: 1, failed: 4, slip_rate: 0.9}

policy:
  model: lab
  lab: {target: 0.15}
  lora: {rank: 8, alpha: 16}
  sft: {trajectories: all, steps: 100, batch_size: 32, learning_rate: 3.0e-3}
  optimizer: {learning_rate: 1.0e-3}

roles:
  planner: {max_new_tokens: 8}
  executor: {max_new_tokens: 8}

train: {steps_per_round: 50}

arms:
  sft: {method: sft}
  # Told which episodes are good, which offline RL has to find out from rewards.
  sft-on-expert: {method: sft, policy: {sft: {trajectories: expert}}}
  multi2:
    method: multi2
    options: &offline
      segments: 64
      critic: {discount: 0.9, learning_rate: 3.0e-3, updates: 8}
      critic_warmup: 10
  # The same updates with equal weights, so that more training cannot pass for RL.
  imitation:
    method: multi2
    options: {<<: *offline, beta: 0}
  flat:
    method: flat
    options: *offline

evaluation: {samples: 0, max_steps: 16, validation_problems: 64, test_problems: 192}
compute:
  micro_batch: 32
  micro_batch_tokens: 4096
  sampling_batch: 256
  environments: {workers: 1, episodes_per_worker: 128}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 30}
