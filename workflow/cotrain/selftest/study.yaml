# The study that `cotrain selftest` runs. A tiny model is taught sums with half of them wrong, so
# that RL has much to mend and little to find out.
study: selftest
rounds: 1

data:
  source: arithmetic
  arithmetic: {problems: 18, steps: 1, modulus: 3, slip_rate: 0.5}
  validation_size: 1
  test_size: 1

policy:
  model: lab
  lab: {layers: 2, width: 64, batch_size: 16, learning_rate: 3.0e-3, max_steps: 200, target: 1}
  sft: {steps: 2, batch_size: 8, learning_rate: 1.0e-5, lora: {rank: 4}}
  optimizer: {learning_rate: 2.0e-3}

roles:
  generator: {max_new_tokens: 16}

train: {steps_per_round: 40, problems_per_step: 16, samples: 8}

arms:
  grpo:
    method: grpo
    options: {rewards: {right: 1, block: 0}}

compute: {sampler: transformers, sampling_batch: 128, gradient_checkpointing: true}
resources:
  models: {threads: 1, mem_mb: 3000, runtime: 10}
