# A short study on code with a small pretrained model, on two CPU cores.
# It needs bubblewrap, and MBPP's sanitized tasks in $COTRAIN_DATA; see docs/code.md.
study: mbpp
seeds: [0]
rounds: 1

data: {source: mbpp/sanitized.jsonl, task: code, validation_size: 8, test_size: 64}
sandbox: {seconds: 2}

policy:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  lora: {rank: 16, alpha: 32}
  sft: {steps: 20, batch_size: 4, learning_rate: 5.0e-4, warmup_steps: 2, max_length: 256}
  optimizer: {learning_rate: 1.0e-4}

roles:
  generator: {prompt: "Task: {question}\n", max_new_tokens: 96}
  evaluator: {prompt: "Task: {question}\nProgram: {response}\n", max_new_tokens: 72}

train: {steps_per_round: 6, problems_per_step: 4, samples: 6, temperature: 0.7, loss: {kl: 0}}

arms:
  grpo:
    method: grpo
    options: {rewards: {right: 1, block: 0}}
  selfplay: # A second adapter learns to say whether a program passes, without running it.
    method: selfplay-1to1
    roles: {generator: {policy: solver}, evaluator: {policy: judge}}
    policies:
      solver: {}
      judge:
        sft: {data: evaluator, steps: 20, max_length: 384, critiques: {problems: 64, samples: 4}}

evaluation:
  samples: 1
  temperature: 0.7
  judged_samples: 0
  probe_problems: 4
  crossplay: {problems: 0}
compute: {micro_batch: 2, micro_batch_tokens: 1024, gradient_checkpointing: false}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 6000, runtime: 60}
