# Segments, an adapter and a critic.
study: agent
seeds: [0]
rounds: 2
data: {source: house}
environment: {trajectories: {variations: 4, failed: 1}}
policy:
  model: lab
  lab: {layers: 1, width: 16, batch_size: 4, max_steps: 2}
  lora: {rank: 1}
  sft: null
roles:
  executor: {max_new_tokens: 4}
train: {steps_per_round: 2, problems_per_step: 2}
arms:
  flat: {method: flat, options: {segments: 2, critic_warmup: 0}}
evaluation: {samples: 1, max_steps: 2, validation_problems: 2, test_problems: 2}
compute: {checkpoint_seconds: 0, environments: {workers: 1}}
