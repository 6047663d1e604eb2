# Agents in an environment: SFT on trajectories, an offline round and an online one.
study: agents
rounds: 2
data: {source: house}
environment: {trajectories: {variations: 12, failed: 1, planner_slips: 0.3}}
policy:
  model: lab
  lab: {layers: 1, width: 32, batch_size: 8, learning_rate: 1.0e-2, max_steps: 150, target: 1}
  lora: {rank: 2}
  sft: {steps: 2, batch_size: 4}
  optimizer: {learning_rate: 1.0e-3}
roles:
  planner: {max_new_tokens: 8}
  executor: {max_new_tokens: 8}
train: {steps_per_round: 2, problems_per_step: 3}
arms:
  sft: {method: sft}
  multi2:
    method: multi2
    options:
      segments: 4
      critic_warmup: 1
      planner_learns: true
      online: {after_rounds: 1, max_steps: 5, keep_unrewarded: 0.5}
  flat: {method: flat, options: {segments: 4}}
evaluation: {samples: 1, max_steps: 5, validation_problems: 2, test_problems: 3}
compute: {environments: {workers: 1, episodes_per_worker: 2}}
