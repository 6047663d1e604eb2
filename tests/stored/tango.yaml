# SFT, whole weights, and a method with a state of its own.
study: tango
seeds: [0]
rounds: 2
data:
  source: arithmetic
  arithmetic: {problems: 60, steps: 2, modulus: 5}
  validation_size: 2
  test_size: 2
policy:
  model: lab
  lab: {layers: 1, width: 16, batch_size: 16, learning_rate: 1.0e-2, max_steps: 150}
  sft: {data: generator, steps: 2, batch_size: 4}
roles:
  generator: {max_new_tokens: 20}
  evaluator: {max_new_tokens: 8}
train: {steps_per_round: 2, problems_per_step: 2, samples: 4}
arms:
  tango:
    method: tango
    options: {warmup_steps: 0, replay: {share: 0.5, capacity: 4}}
evaluation: {samples: 1, probe_problems: 0}
compute: {checkpoint_seconds: 0}
