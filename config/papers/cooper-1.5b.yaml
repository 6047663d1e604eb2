# The settings of Cooper (arXiv 2508.05613). This study has not been run.
# The batch, the steps, the corrupter's model and the warm-up, which replaces the authors'
# pretraining of the reward model, are ours.
study: cooper-1.5b
rounds: 10

data: {source: gsm8k, validation_size: 500}

policy:
  model: Qwen/Qwen2.5-1.5B-Instruct
  optimizer: {learning_rate: 1.0e-6, warmup_steps: 20}

roles:
  generator: {chat: true, max_new_tokens: 512}
  scorer: {chat: true}
  corrupter: {chat: true, max_new_tokens: 512}

train:
  steps_per_round: 50
  problems_per_step: 128
  samples: 16
  loss: {kl: 0.001, unbiased_kl: false, average: token}

arms:
  cooper: &cooper
    method: cooper
    options: {warmup_steps: 50}
    policies:
      scorer: {optimizer: {learning_rate: 1.0e-5, warmup_steps: 0}}
      corrupter: {model: Qwen/Qwen2.5-7B-Instruct}
  fixed-scorer:
    <<: *cooper
    train: {cycle: [{learn: [generator]}]}
  rules:
    method: grpo
    options: {rewards: {right: 1, block: 0}}

evaluation:
  datasets:
    math500: {source: math500}

compute: {sharding: zero2}
resources:
  models: {threads: 8, gpu: 1, mem_mb: 64000, runtime: 240}
  train_round: {gpu: 4, threads: 32, mem_mb: 300000, runtime: 720}
