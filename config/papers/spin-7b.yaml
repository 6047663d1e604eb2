# The settings of SPIN's first two iterations (arXiv 2401.01335). This study has not been run.
# The paper trains on open-ended chat, which no grader can score, so GSM8K takes its place.
# Its next two iterations use a rate of 1e-7, and the last has β = 5.
study: spin-7b
rounds: 2 # of three passes each

data: {source: gsm8k, validation_size: 500}

policy:
  model: alignment-handbook/zephyr-7b-sft-full
  optimizer: {learning_rate: 5.0e-7, warmup_steps: 32}

roles:
  generator: {chat: true, max_new_tokens: 512}

train: {steps_per_round: 324, problems_per_step: 64}

arms:
  spin: {method: spin, options: {beta: 0.1}}

compute: {sharding: zero3}
resources:
  models: {threads: 8, gpu: 1, mem_mb: 96000, runtime: 240}
  train_round: {gpu: 8, threads: 64, mem_mb: 600000, runtime: 720}
