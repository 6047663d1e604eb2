# Three ways to answer questions by searching. docs/search.md describes the task.
study: search
seeds: [0, 1, 2]
rounds: 2

data: {source: facts, validation_size: 200, test_size: 400}

policy:
  model: lab
  # The model is mostly taught to forget the boss, and at times to take the first passage unread.
  lab: {habits: 0.6, leniency: 0.2, target: 0.95}
  optimizer: {learning_rate: 2.0e-4}

roles:
  reasoner: {max_new_tokens: 16}
  verifier: {max_new_tokens: 16}
  answerer: {max_new_tokens: 4}
  reader: {max_new_tokens: 6}

train:
  steps_per_round: 30
  problems_per_step: 16
  samples: 5
  loss: {kl: 0.001, average: token}

arms:
  search-r1:
    method: search-r1
    options: {search_turns: 2}
  arr:
    method: arr
    options: {search_turns: 2}
  mars:
    method: mars
    options: {search_turns: 2, top_k: 3, bin_tokens: 24} # a search fills two bins

evaluation: {samples: 1, without_search: true}
compute: {micro_batch: 64, micro_batch_tokens: 4096, sampling_batch: 256}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 30}
