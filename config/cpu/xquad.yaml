# A pretrained chat model learns reading comprehension with GRPO, on two CPU cores.
study: xquad
seeds: [0, 1, 2]
rounds: 2

data: {source: xquad, passages: sentence}

policy:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  lora: {rank: 16, alpha: 32}
  optimizer: {learning_rate: 3.0e-4}

roles:
  generator: {chat: true, system: You answer questions., max_new_tokens: 64}

train: {steps_per_round: 20, problems_per_step: 8, samples: 8, loss: {kl: 0}}

arms:
  grpo:
    method: grpo
    options: {rewards: {right: 1, block: 0}}

evaluation: {samples: 1}
compute: {gradient_checkpointing: false}
resources:
  models: {threads: 1, gpu: 1, mem_mb: 8000, runtime: 60}
