# A corpus and its index.
study: search
seeds: [0]
rounds: 2
data: {source: facts, facts: {people: 6}, validation_size: 2, test_size: 2}
policy:
  model: lab
  lab: {layers: 1, width: 16, batch_size: 4, learning_rate: 1.0e-2, max_steps: 100}
  lora: {rank: 1}
roles:
  reasoner: {max_new_tokens: 16}
train: {steps_per_round: 2, problems_per_step: 2, samples: 2}
arms:
  search-r1: {method: search-r1, options: {search_turns: 1}}
evaluation: {samples: 1}
compute: {checkpoint_seconds: 0}
