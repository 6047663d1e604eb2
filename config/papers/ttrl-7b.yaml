# The settings of TTRL (arXiv 2504.16084). This study has not been run.
# As in the paper, it trains and is tested on the same AIME questions. AIME 2025 is held out.
# The lengths and the number of steps are ours.
study: ttrl-7b
rounds: 8

data: {source: aime25, validation_size: 3, test_size: 26} # which no arm trains on

policy:
  model: Qwen/Qwen2.5-Math-7B
  optimizer: {learning_rate: 5.0e-7, decay_steps: 240}

roles:
  generator: {max_new_tokens: 3072}

train:
  questions: aime24
  steps_per_round: 30
  problems_per_step: 8
  samples: 32
  votes: 64
  minibatches: 8 # an update for each question
  loss: {kl: 0.001, unbiased_kl: false, average: token}

arms:
  ttrl: {method: ttrl}

evaluation:
  samples: 16
  datasets:
    aime24: {source: aime24}

compute: {sharding: zero3}
resources:
  models: {threads: 8, gpu: 1, mem_mb: 96000, runtime: 240}
  train_round: {gpu: 8, threads: 64, mem_mb: 600000, runtime: 720}
