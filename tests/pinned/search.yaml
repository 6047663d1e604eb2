# The methods that search, after SFT on dialogues.
study: search
rounds: 1
data: {source: facts, facts: {people: 30}, validation_size: 4, test_size: 4}
policy:
  model: lab
  lab: {layers: 1, width: 32, batch_size: 8, learning_rate: 1.0e-2, max_steps: 250, habits: 0.3}
  sft: {steps: 2, batch_size: 4}
  optimizer: {learning_rate: 1.0e-3}
roles:
  reasoner: {max_new_tokens: 16}
  verifier: {max_new_tokens: 16}
  answerer: {max_new_tokens: 4}
  reader: {max_new_tokens: 6}
train: {steps_per_round: 2, problems_per_step: 4, samples: 4}
arms:
  search-r1: {method: search-r1, options: {search_turns: 2}}
  voted: {method: search-r1, options: {search_turns: 2}, train: {labels: vote, votes: 5}}
  arr: {method: arr, options: {search_turns: 2}}
  mars: {method: mars, options: {search_turns: 2, top_k: 3, bin_tokens: 24}}
evaluation: {samples: 2, without_search: true}
