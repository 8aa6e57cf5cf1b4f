# Does speculation pay on your hardware? Needs vLLM: `cloudedge-console doctor` says how to install it.
# Each run reports what the engine had in effect, and how many drafted tokens it accepted.
name: vllm-speculation
dataset:
  path: starter
  limit: 30
edge:
  backend: vllm
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  max_tokens: 64
  max_model_len: 2048
  speculation:
    num_tokens: 3
    draft_model: HuggingFaceTB/SmolLM2-135M-Instruct
router:
  name: edge-only
sweep:
  edge.speculation.method: [none, ngram, draft_model]
