# The settings of PRIME (arXiv 2502.01456). This study has not been run.
# A step keeps 256 problems, and updates each model four times. The number of steps is ours.
study: prime-7b
rounds: 8

data: {source: eurus2, validation_size: 500, test_size: 1000}

policy:
  model: PRIME-RL/Eurus-2-7B-SFT
  optimizer: {learning_rate: 5.0e-7}

roles:
  generator: {chat: true, max_new_tokens: 3072}

train:
  steps_per_round: 30
  problems_per_step: 256
  samples: 4
  minibatches: 4
  dynamic_sampling: true
  max_refills: 8
  loss: {kl: 0, average: token}

arms:
  prime: # the method's defaults are the paper's
    method: prime
    policies: {scorer: {optimizer: {learning_rate: 1.0e-6}}}
  rloo:
    method: grpo
    options: {estimator: rloo, rewards: {right: 1, block: 0}}

evaluation:
  datasets:
    math500: {source: math500}
    aime24: {source: aime24, samples: 32}
    amc23: {source: amc23}

compute: {sharding: zero3, vllm: {memory_share: 0.35}}
resources:
  prepare_data: {mem_mb: 32000, runtime: 480}
  models: {threads: 8, gpu: 1, mem_mb: 96000, runtime: 240}
  train_round: {gpu: 8, threads: 64, mem_mb: 900000, runtime: 720}
