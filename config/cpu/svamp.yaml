# A small pretrained model through every stage on real data, on two CPU cores.
study: svamp
seeds: [0]
rounds: 2

data:
  source: svamp
  validation_size: 100
  test_size: 200

policy:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  lora: {rank: 16, alpha: 32}
  sft: {data: generator, steps: 100, batch_size: 8, learning_rate: 1.0e-3, warmup_steps: 10}
  optimizer: {learning_rate: 1.0e-4}

# Short prompts and one-equation solutions are what make this affordable.
roles:
  generator:
    prompt: "Problem: {question}\n"
    max_new_tokens: 48
  evaluator:
    prompt: "Problem: {question}\nSolution: {response}\n"
    max_new_tokens: 64

train: {steps_per_round: 5, problems_per_step: 3, samples: 8}

arms:
  base:
    method: sft
    policy: {sft: null}
    roles:
      # Without SFT the model needs its chat template, an instruction and room to write.
      generator:
        prompt: "{question} End with the final answer."
        chat: true
        max_new_tokens: 96
      evaluator: null
  sft:
    method: sft
    # One adapter for each role. The generator's is the one that grpo starts from.
    roles: &an-adapter-each
      generator: {policy: solver}
      evaluator: {policy: judge}
    policies: &adapters
      solver: {}
      judge:
        sft: {data: evaluator, steps: 50, critiques: {problems: 300, samples: 4}}
  grpo:
    method: grpo
  selfplay:
    method: selfplay-1to1
    roles: *an-adapter-each
    policies: *adapters

evaluation:
  samples: 1
  judged_samples: 0
  probe_problems: 8
  validation_problems: 50
  datasets:
    gsm8k: {source: gsm8k, problems: 50}

compute: {micro_batch: 4, micro_batch_tokens: 768, gradient_checkpointing: false}
resources:
  models: {threads: 1, gpu: 0, mem_mb: 6000, runtime: 60}
