# The settings of MAGRPO (arXiv 2508.04652). This study has not been run.
# The splits, the batch, the lengths and the number of steps are ours.
study: magrpo-3b
rounds: 8

data: {source: "hf:openai/openai_humaneval", task: code, validation_size: 16, test_size: 32}

policy:
  model: Qwen/Qwen2.5-Coder-3B
  optimizer: {learning_rate: 5.0e-6}

roles:
  generator: {max_new_tokens: 512}

train: {steps_per_round: 29, problems_per_step: 4, samples: 4, loss: {kl: 0, average: sum}}

arms:
  magrpo: {method: magrpo} # the method's defaults are the paper's
  alone:
    method: grpo
    options: {rewards: {right: 1, block: 0}}

compute: {sharding: zero2}
resources:
  models: {threads: 8, gpu: 1, mem_mb: 64000, runtime: 240}
  train_round: {gpu: 4, threads: 32, mem_mb: 300000, runtime: 720}
