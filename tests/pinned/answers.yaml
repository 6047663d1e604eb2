# Every method that answers in one turn, after SFT on solutions and critiques.
study: answers
rounds: 1
data:
  source: arithmetic
  arithmetic: {problems: 300, steps: 2, modulus: 5}
  validation_size: 4
  test_size: 4
policy:
  model: lab
  lab: {layers: 1, width: 32, batch_size: 16, learning_rate: 1.0e-2, max_steps: 400, proposes: true}
  sft: {data: mix, steps: 2, batch_size: 8, critiques: {solver: base, problems: 16}}
  optimizer: {learning_rate: 1.0e-3}
roles:
  generator: {max_new_tokens: 20}
  evaluator: {max_new_tokens: 26}
  proposer: {max_new_tokens: 12}
  screener: {max_new_tokens: 2}
train: {steps_per_round: 2, problems_per_step: 3, samples: 4}
arms:
  grpo: {method: grpo}
  judged: {method: grpo, train: {labels: judge}}
  ttrl: {method: ttrl, train: {votes: 6}}
  one: {method: selfplay-1to1}
  many: {method: selfplay-1toN, options: {critiques: 2}}
  tango: {method: tango, options: {warmup_steps: 1, generator_steps: 1, replay: {share: 0.5}}}
  mae: {method: mae, options: {trials: 2, min_quality: 0}}
  prime: {method: prime}
  cooper: {method: cooper, options: {warmup_steps: 1}}
  spin: {method: spin}
  voted-spin: {method: spin, train: {labels: vote}}
  magrpo: {method: magrpo, train: {samples: 3}}
evaluation: {samples: 2, probe_problems: 1}
