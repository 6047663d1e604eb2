# cotrain run study.yaml                   runs it here
# cotrain run study.yaml --profile slurm   runs it on a cluster; see slurm/config.yaml
#
# As it stands, it trains a tiny model on a generated task, and needs no download or GPU.
study: my-study
seeds: [0] # three or more make the intervals mean something
rounds: 2

# Your own questions: `data: {source: questions.csv}`. `cotrain data FILE` shows how they are read.
data:
  source: arithmetic
  arithmetic: {steps: 4, modulus: 7, slip_rate: 0.2}
  validation_size: 128
  test_size: 400

policy:
  model: lab # for your own questions, a folder or a hub name
  # lora: {rank: 16}
  # sft: {data: mix} # teaches both roles their format from worked solutions
  optimizer: {learning_rate: 1.0e-4}

roles: # a real model needs several hundred tokens, and `chat: true` if it is instruction-tuned
  generator: {max_new_tokens: 32}
  evaluator: {max_new_tokens: 48}

train: {steps_per_round: 14, problems_per_step: 16, samples: 8}

arms: # `cotrain methods` lists the others
  grpo: {method: grpo, options: {rewards: {right: 1, block: 0}}}
  tango:
    method: tango
    options: {warmup_steps: 2, alpha: {start: 0.3, steps: 100}}

claims: # what the report is to decide
  - {arm: tango, baseline: grpo, metric: sampled_accuracy}

evaluation: {samples: 4}

resources: # of each job that loads a model; `cotrain doctor study.yaml` estimates them
  models: {gpu: 0, threads: 1, mem_mb: 3000, runtime: 30}
