# ARR and MARS with a small pretrained model and a dense index, on two CPU cores.
# It reads a sample of HotpotQA from $COTRAIN_DATA/hotpotqa, which docs/search.md describes.
study: hotpotqa
seeds: [0]
rounds: 1

data:
  source: hotpotqa/train.jsonl
  test_file: hotpotqa/dev.jsonl
  validation_size: 16

retrieval: {corpus: hotpotqa/corpus.jsonl, encoder: intfloat/e5-small-v2}

policy:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  lora: {rank: 16, alpha: 32}
  sft: {steps: 60, batch_size: 4, learning_rate: 1.0e-3, warmup_steps: 6}
  optimizer: {learning_rate: 1.0e-4}

# SFT teaches the format, so the prompts can do without instructions.
roles:
  reasoner: {prompt: "Question: {question}\n", max_new_tokens: 96, max_context_tokens: 1024}
  verifier: {prompt: "Check a search for: {question}\n", max_new_tokens: 96, max_context_tokens: 1024}
  answerer: {prompt: "{transcript}\nQuestion: {question}\n", max_new_tokens: 16}
  reader: {prompt: "{passages}\nPurpose: {purpose}\n", max_new_tokens: 64}

train: {steps_per_round: 4, problems_per_step: 3, samples: 4, loss: {kl: 0, average: token}}

arms:
  arr:
    method: arr
    options: {search_turns: 2, top_k: 2, passage_words: 60}
  mars:
    method: mars
    options: {search_turns: 2, top_k: 2, passage_words: 60, bin_tokens: 192, reward: f1}

evaluation: {samples: 1, validation_problems: 4, test_problems: 32}
compute: {micro_batch: 1, micro_batch_tokens: 1024, gradient_checkpointing: false, sampling_batch: 32}
resources:
  embed_corpus: {threads: 2, gpu: 0, mem_mb: 4000}
  build_index: {threads: 1, gpu: 0, mem_mb: 4000}
  models: {threads: 1, gpu: 0, mem_mb: 6000, runtime: 60}
