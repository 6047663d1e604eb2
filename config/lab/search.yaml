# A second role filters what a search finds, and starts by mostly taking the first passage unread.
# Does it pay to train it too? docs/results.md has the task and the figures.
study: search
seeds: [40, 41, 42, 43, 44, 45, 46, 47]

claims:
  - {arm: arr, baseline: arr-frozen, metric: accuracy}
  - {arm: mars, baseline: mars-frozen, metric: accuracy}

data: {source: facts, validation_size: 200, test_size: 200}

policy:
  model: lab
  lab: {leniency: 0.6, target: 0.97, cooldown_steps: 200}
  optimizer: {learning_rate: 4.0e-4}

roles:
  reasoner: {max_new_tokens: 16}
  verifier: {max_new_tokens: 16}
  answerer: {max_new_tokens: 4}
  reader: {max_new_tokens: 6}

train:
  steps_per_round: 30
  problems_per_step: 16
  samples: 5
  loss: {kl: 0, average: token}

arms:
  search-r1: # One model reads everything.
    method: search-r1
    options: {search_turns: 2}
  arr: &arr
    method: arr
    options: {search_turns: 2}
  arr-frozen: {<<: *arr, policies: {verifier: {frozen: true}}}
  mars: &mars
    method: mars
    options: {search_turns: 2, top_k: 3}
  mars-frozen: # The reader plays, and its turns are not trained on.
    <<: *mars
    train: {cycle: [{learn: [reasoner]}]}

evaluation: {samples: 1}
compute: {micro_batch: 64, micro_batch_tokens: 4096, sampling_batch: 256}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 30}
