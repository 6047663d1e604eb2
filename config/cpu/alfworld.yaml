# Multi² with a small pretrained model in the real ALFWorld, on two CPU cores.
# It needs `make setup-environments`, and games in $COTRAIN_DATA; docs/installing.md has their layout.
study: alfworld
seeds: [0]
rounds: 1

data: {source: alfworld}
environment:
  games: alfworld/games.tar.xz
  tasks: [pick_and_place_simple, look_at_obj_in_light]
  options: {expert_searches: false} # which keeps episodes short enough for a CPU
  observation_words: 80

policy:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  lora: {rank: 16, alpha: 32}
  sft: {steps: 40, batch_size: 4, learning_rate: 1.0e-3, warmup_steps: 4}
  optimizer: {learning_rate: 1.0e-4}

# SFT teaches the format, so short instructions will do.
roles:
  planner: {prompt: "Name the next subtask.\n{question}", max_new_tokens: 16, max_context_tokens: 768}
  executor: {prompt: "Subtask: {question}", max_new_tokens: 20, max_context_tokens: 512}

train: {steps_per_round: 16}

arms:
  base: {method: sft, policy: {sft: null}}
  sft: {method: sft}
  multi2:
    method: multi2
    options: {segments: 8, critic_warmup: 8, critic: {discount: 0.9, learning_rate: 3.0e-4, updates: 8}}

evaluation: {samples: 0, max_steps: 6, validation_problems: 4, test_problems: 64}
compute:
  micro_batch: 1
  micro_batch_tokens: 1024
  gradient_checkpointing: false
  environments: {workers: 1, episodes_per_worker: 16, timeout: 300}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 6000, runtime: 60}
