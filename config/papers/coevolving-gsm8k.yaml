# The settings of Co-Evolving Minds (github.com/user074/llm_marl), for one 80 GB GPU a job.
# This study has not been run. Its method lists the departures in its docstring.
study: coevolving-gsm8k
seeds: [0]
rounds: 29 # of 58 steps: the paper's 1,682, about one pass over the training problems

data:
  source: gsm8k
  validation_size: 0.1

policy:
  model: Qwen/Qwen2.5-3B
  optimizer: {learning_rate: 1.0e-5, warmup_steps: 50, decay_steps: 1682, max_grad_norm: 1}

roles:
  generator: {max_new_tokens: 512}
  evaluator: {max_new_tokens: 512}

train:
  steps_per_round: 58
  problems_per_step: 4
  samples: 16
  temperature: 1
  loss: {kl: 0.01, unbiased_kl: false, average: sequence}

arms:
  base:
    method: sft
  generator-sft:
    method: sft
    policy:
      sft: &sft
        data: generator
        lora: {rank: 8, alpha: 16, targets: [q_proj, v_proj, o_proj, gate_proj, up_proj, down_proj]}
        epochs: 10
        batch_size: 16
        learning_rate: 3.0e-4
        warmup_steps: 100
        critiques:
          samples: 1
          # The paper's teacher is GPT-4o. With the next line, it writes the critiques here too,
          # at your expense; without it, rules build them from the worked solutions.
          # teacher: {model: gpt-4o, url: "https://api.openai.com/v1", api_key_env: OPENAI_API_KEY}
  evaluator-sft:
    method: sft
    policy:
      sft: {<<: *sft, data: evaluator}
  mix-sft:
    method: sft
    policy:
      sft: &mix {<<: *sft, data: mix}
  grpo:
    method: grpo
  one-to-one:
    method: selfplay-1to1
  one-to-n:
    method: selfplay-1toN
    train: {samples: 8}
    options: {critiques: 8}
  mix-sft-then-selfplay:
    method: selfplay-1to1
    policy:
      sft: *mix

evaluation:
  samples: 1 # the resample for a retry
  judged_samples: 0
  max_new_tokens: 1024
  validation_problems: 256

# The learner's float32 state leaves vLLM little room on one GPU. See `cotrain doctor`.
compute: {micro_batch: 4, micro_batch_tokens: 4096, vllm: {memory_share: 0.14}}
resources:
  models: {threads: 8, gpu: 1, mem_mb: 96000, runtime: 240}
