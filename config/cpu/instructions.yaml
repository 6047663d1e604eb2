# A pretrained chat model learns to follow instructions that a program checks, on two CPU cores.
# There is no gold answer. The reward has TRL's signature, and reads three of the data's columns.
study: instructions
seeds: [3, 4, 5]
rounds: 2

data: {source: instructions.jsonl, task: open, validation_size: 60, test_size: 120, seed: 1}

policy:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  lora: {rank: 16, alpha: 32}
  optimizer: {learning_rate: 3.0e-4}

roles:
  generator: {system: You follow instructions., max_new_tokens: 40}

train: {steps_per_round: 10, problems_per_step: 6, samples: 6, loss: {kl: 0}}

arms:
  grpo:
    method: grpo
    rewards:
      generator: [{function: "instructions.py:followed"}]

evaluation: {samples: 1}
compute: {gradient_checkpointing: false}
resources:
  models: {threads: 1, gpu: 1, mem_mb: 8000, runtime: 60}
