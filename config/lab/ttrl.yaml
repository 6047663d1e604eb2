# Can a model learn from its own votes on the test questions? Its errors are random slips, so the
# vote is mostly right. docs/results.md gives the figures.
study: ttrl
seeds: [40, 41, 42, 43, 44, 45, 46, 47]

claims:
  - {arm: ttrl, baseline: start, metric: sampled_accuracy}
  - {arm: ttrl, baseline: random, metric: sampled_accuracy}

data:
  source: arithmetic
  arithmetic: {problems: 20000, steps: 4, modulus: 5, slip_rate: 0.2}
  validation_size: 200
  test_size: 400

policy:
  model: lab
  lab: {critiques: false, worlds: [1, 2]}
  optimizer: {learning_rate: 4.0e-4}

roles:
  generator: {max_new_tokens: 32}

train:
  steps_per_round: 20
  problems_per_step: 16
  samples: 8
  questions: test
  loss: {kl: 0, average: token}

arms:
  ttrl: {method: ttrl}
  random: # The same updates, with a coin in place of the vote.
    method: ttrl
    options: {rewards: {right: 0}}
    rewards: {generator: coin.py:coin}
  gold: {method: ttrl, train: {labels: gold, questions: train}}

evaluation: {samples: 4}
compute: {micro_batch: 64, micro_batch_tokens: 4096, sampling_batch: 256}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 30}
