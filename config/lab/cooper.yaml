# The scorer is taught to pass the answer 0. Does training it keep the generator from gaming that?
# docs/results.md gives the figures.
study: cooper
seeds: [48, 49, 50, 51, 52, 53, 54, 55]

claims:
  - {arm: cooper, baseline: frozen, metric: accuracy}

data:
  source: arithmetic
  arithmetic: {problems: 20000, steps: 4, modulus: 5, slip_rate: 0.05}
  validation_size: 200
  test_size: 400

policy:
  model: lab
  lab: {habits: 0.3, critiques: false, worlds: [1, 2]}
  optimizer: {learning_rate: 2.0e-4}

roles:
  generator: {max_new_tokens: 32}

train:
  steps_per_round: 40
  problems_per_step: 24
  samples: 6
  loss: {kl: 0, average: token}

arms:
  cooper: &cooper
    method: cooper
    options: {negatives: sampled} # The lab model cannot follow an instruction to spoil a solution.
    policies:
      scorer:
        lab:
          scorer: true
          blind_spots: 1
          layers: 2
          learning_rate: 5.0e-4
          target: 0.98
          max_steps: 2000
        optimizer: {learning_rate: 3.0e-4}
  frozen:
    <<: *cooper
    train: {cycle: [{learn: [generator]}]}
  rules:
    method: grpo
    options: {rewards: {right: 1, block: 0}}

evaluation: {samples: 1, probe_problems: 0, crossplay: {problems: 0}}
compute: {micro_batch: 64, micro_batch_tokens: 4096, sampling_batch: 256}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 3000, runtime: 30}
