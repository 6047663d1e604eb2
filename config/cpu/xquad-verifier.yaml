# Without gold answers, does a verifier that learns from votes teach a pretrained model more than
# the votes themselves, at equal compute? Neither arm was tuned: the rate is that of xquad.yaml.
study: xquad-verifier
seeds: [0, 1, 2]

claims:
  - {arm: tango, baseline: ttrl, metric: accuracy, basis: compute}

data: {source: xquad, passages: sentence}

policy:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  lora: {rank: 16, alpha: 32}
  optimizer: {learning_rate: 3.0e-4}

roles:
  generator: {chat: true, system: You answer questions., max_new_tokens: 24}
  # An answer has no steps, and a model this small gives no useful reasons, so it says one word.
  evaluator:
    prompt: |
      Passage: The mill burned down in 1902.
      Question: When did the mill burn down?
      Answer: <answer>a farmer</answer>
      Verdict: wrong
      Answer: <answer>1902</answer>
      Verdict: correct

      {question}
      Answer: {steps}
    opening: "Verdict:"
    max_new_tokens: 1

train:
  labels: vote
  compute_budget: 3.0e+13
  steps_per_round: 200
  problems_per_step: 4
  samples: 8
  loss: {kl: 0}

arms:
  ttrl: {method: ttrl}
  tango:
    method: tango
    options: {outcome_reward: verifier, class_weights: equal, warmup_steps: 10, alpha: {start: 0}}

evaluation:
  samples: 1
  judged_samples: 0
  validation_problems: 16
  probe_problems: 0
  crossplay: {problems: 0}
compute: {gradient_checkpointing: false}
resources:
  models: {threads: 1, gpu: 1, mem_mb: 8000, runtime: 60}
