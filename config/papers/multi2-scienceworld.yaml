# Multi² (arXiv 2606.03698) on ScienceWorld, with the settings of its final code release. It learns
# from trajectories that it collects, and not from the authors' files. It has not been run.
# workflow/cotrain/methods/multi2.py lists the departures.
study: multi2-scienceworld
seeds: [0]
rounds: 12

data: {source: scienceworld}
environment:
  # The paper's in-distribution tasks. The other 23 are unseen.
  tasks:
    - find-animal
    - find-living-thing
    - find-non-living-thing
    - find-plant
    - lifespan-longest-lived
    - lifespan-longest-lived-then-shortest-lived
    - lifespan-shortest-lived
  unseen_tasks:
    - boil
    - melt
    - freeze
    - change-the-state-of-matter-of
    - use-thermometer
    - measure-melting-point-known-substance
    - measure-melting-point-unknown-substance
    - power-component
    - power-component-renewable-vs-nonrenewable-energy
    - test-conductivity
    - test-conductivity-of-unknown-substances
    - grow-plant
    - grow-fruit
    - chemistry-mix
    - chemistry-mix-paint-secondary-color
    - chemistry-mix-paint-tertiary-color
    - identify-life-stages-1
    - identify-life-stages-2
    - inclined-plane-determine-angle
    - inclined-plane-friction-named-surfaces
    - inclined-plane-friction-unnamed-surfaces
    - mendelian-genetics-known-plant
    - mendelian-genetics-unknown-plant

policy:
  model: Qwen/Qwen2.5-3B # the paper also has Mistral-7B and Llama-3.1-8B
  lora: {rank: 16, alpha: 32, dropout: 0.05, targets: [v_proj]}
  sft: {epochs: 2, batch_size: 8, learning_rate: 1.0e-4, max_length: 8192}
  optimizer: {learning_rate: 1.0e-4, weight_decay: 0.01}

roles:
  planner: {max_new_tokens: 32}
  executor: {max_new_tokens: 32}

# The authors ship 400 epochs. The number of steps is ours.
train: {steps_per_round: 500, problems_per_step: 1, loss: {kl: 0.02}}

arms:
  sft:
    method: sft
    policies: &planner
      planner: {sft: {epochs: 20, batch_size: 4}} # the authors stop early
  multi2:
    method: multi2
    policies: *planner
    options: &offline
      segments: 4
      beta: 10
      max_weight: 20
      critic: {discount: 0.99, expectile: 0.5, target_rate: 0.36, learning_rate: 1.0e-5}
  multi2-online:
    method: multi2
    policies: *planner
    options:
      <<: *offline
      online: {after_rounds: 10, max_steps: 50, replay: 2000, keep_unrewarded: 0.1}
  flat:
    method: flat
    options: *offline

evaluation:
  samples: 1
  temperature: 0.7
  max_steps: 50
  validation_problems: 100
  test_limits: {"*/*": 15} # of each of the 30 task types
compute:
  environments: {workers: 4, episodes_per_worker: 8}
resources:
  collect_trajectories: {threads: 4, mem_mb: 32000, runtime: 240}
