# The settings of RL Tango (arXiv 2505.15034), which its authors ran on 32 A100s.
# This study has not been run. Its method lists the departures in its docstring.
study: tango-7b
seeds: [0]
rounds: 10 # of 30 generator steps: the paper's 300, or 440 steps with the verifier's

data: {source: eurus2, validation_size: 500, test_size: 1000}

policy:
  # The paper first tunes this model on solutions by Llama-3.1-70B-Instruct (learning rate 5e-6,
  # batch 64, 2 epochs). Eurus-2's RL problems come without solutions, so put such a checkpoint here.
  model: Qwen/Qwen2.5-Math-7B
  optimizer: {learning_rate: 1.0e-6, max_grad_norm: 1}

roles:
  generator:
    max_new_tokens: 2048
    prompt: |+
      Work the problem out in steps, and then give its final answer alone. For "A pen costs 3 coins. What is the change from 20 coins for 4 pens?" you would write:
      <think><step>The pens cost 4 * 3 = 12 coins.</step><step>The change is 20 - 12 = 8 coins.</step></think> <answer>8</answer>

      Problem: {question}

  evaluator: {max_new_tokens: 4096}

train:
  steps_per_round: 30
  problems_per_step: 256
  samples: 5
  loss: {kl: 0.001, unbiased_kl: false, entropy: 0.001, clip: 0.2, average: token}

arms:
  grpo:
    method: grpo
    options: {rewards: {right: 1, block: 0}}
  tango: # the method's defaults are the paper's
    method: tango
    policies: &verifier
      evaluator: {model: Qwen/Qwen2.5-7B}
  tango-rloo:
    method: tango
    options: {estimator: rloo}
    policies: *verifier
  tango-reinforce:
    method: tango
    options: {estimator: reinforce++, alpha: {start: 0.5}}
    train: {loss: {kl_estimator: k2, entropy: 0}}
    policies: *verifier

evaluation:
  samples: 4
  crossplay: {every: 5}
  datasets:
    math500: {source: math500}
    aime24: {source: aime24}
    aime25: {source: aime25}
    amc23: {source: amc23}
  processbench:
    processbench-gsm8k: {source: processbench-gsm8k}
    processbench-math: {source: processbench-math}
    processbench-olympiadbench: {source: processbench-olympiadbench}
    processbench-omnimath: {source: processbench-omnimath}

compute: {sharding: zero3}
resources:
  prepare_data: {mem_mb: 32000, runtime: 480}
  models: {threads: 8, gpu: 1, mem_mb: 96000, runtime: 240}
  train_round: {nodes: 4, gpu: 8, threads: 64, mem_mb: 1200000, runtime: 720}
