# MARTI's comparison (TsinghuaC3I/MARTI, ICLR 2026). This study has not been run.
# The batch, the rate and the KL weight are those of its current example. The lengths and the number
# of steps are ours, and it trains on all of MATH, where the source takes levels 3 to 5.
study: marti-3b
rounds: 5

data: {source: "hf:DigitalLearningGmbH/MATH-lighteval", validation_size: 200}

policy:
  model: Qwen/Qwen2.5-3B
  optimizer: {learning_rate: 1.0e-6}

roles:
  generator: {max_new_tokens: 1024}
  evaluator: {max_new_tokens: 1024}

train: {steps_per_round: 90, problems_per_step: 16, samples: 2, loss: {kl: 0.001}}

arms:
  alone: # its majority@4 is the control for a team's four turns
    method: grpo
    options: {rewards: {right: 1, block: 0}}
    train: {samples: 8}
  debate: {method: marti-debate}
  mixture: {method: marti-mixture}
  chain: {method: marti-chain}

evaluation: {samples: 4, test_problems: 500}
compute: {sharding: zero3}
resources:
  models: {threads: 8, gpu: 1, mem_mb: 96000, runtime: 480}
  train_round: {gpu: 8, threads: 32, mem_mb: 600000, runtime: 1440}
