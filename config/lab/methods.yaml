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
    options: {negatives: sampled} # the lab model cannot follow an instruction to spoil a solution
    policies:
      scorer: # pretrained, as the source's is; a warm-up of 200 steps leaves it at chance
        lab: {scorer: true, proposes: false, layers: 2, learning_rate: 5.0e-4, max_steps: 1500}
        optimizer: {learning_rate: 1.0e-4}
  spin:
    method: spin
    options: {beta: 1} # at 0.1, this learning rate loses accuracy
  magrpo:
    method: magrpo
    options: {turns: 1}

evaluation: {samples: 4}
compute: {micro_batch: 64, micro_batch_tokens: 4096, sampling_batch: 256}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 30}
