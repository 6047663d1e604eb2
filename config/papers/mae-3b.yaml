# The settings of Multi-Agent Evolve (arXiv 2510.23595). This study has not been run.
# The paper's example questions are a mix of many sets. GSM8K, the lengths and the steps are ours,
# and so is a second solution to each question, where the paper has one.
study: mae-3b
rounds: 6

data: {source: gsm8k, validation_size: 500}

policy:
  model: Qwen/Qwen2.5-3B-Instruct
  optimizer: {learning_rate: 1.0e-6}

roles:
  generator: {chat: true, max_new_tokens: 2048}
  proposer: {chat: true, max_new_tokens: 1024}
  screener: {chat: true, max_new_tokens: 8}
  judge: {chat: true, max_new_tokens: 1024}

train: {steps_per_round: 50, problems_per_step: 128, samples: 2, loss: {kl: 0, average: token}}

arms: # the method's defaults are the paper's
  half-examples: {method: mae}
  no-examples: {method: mae, options: {example_share: 0}}

evaluation:
  datasets:
    math500: {source: math500}

compute: {sharding: zero2}
resources:
  models: {threads: 8, gpu: 1, mem_mb: 64000, runtime: 240}
  train_round: {gpu: 8, threads: 64, mem_mb: 400000, runtime: 720}
