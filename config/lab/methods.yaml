# Learned rewards, preferences and a team, beside GRPO. The start is that of label-free.yaml.
study: methods
seeds: [0, 1, 2]
rounds: 2

data:
  source: arithmetic
  arithmetic: {problems: 50000, steps: 6, modulus: 7, slip_rate: 0.05}
  validation_size: 200
  test_size: 500

policy:
  model: lab
  lab: {habits: 0.2, leniency: 0.7, max_steps: 6000, proposes: true}
  optimizer: {learning_rate: 4.0e-4}

roles:
  generator: {max_new_tokens: 44}

train:
  steps_per_round: 30
  problems_per_step: 16
  samples: 5
  loss: {kl: 0, average: token}

arms:
  grpo:
    method: grpo
    options: {rewards: {right: 1, block: 0}}
  prime:
    method: prime
  cooper:
    method: cooper
    # The lab model can neither follow an instruction to spoil a solution, nor score one at first.
    options: {negatives: sampled, warmup_steps: 200}
    policies: {scorer: {optimizer: {learning_rate: 1.0e-3}}}
  spin:
    method: spin
  magrpo:
    method: magrpo
    options: {turns: 1}

evaluation: {samples: 4}
compute: {micro_batch: 64, micro_batch_tokens: 4096, sampling_batch: 256}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 30}
