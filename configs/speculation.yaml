# Speculative decoding that needs no training, no key and no GPU.
#   cloudedge-console speed configs/speculation.yaml        which method is fastest here?
#   cloudedge-console --batch configs/speculation.yaml      a run with each
name: speculation
dataset:
  path: starter
  limit: 12
edge:
  backend: huggingface
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  system_prompt: Restate the question, think step by step, then give the answer.
  max_tokens: 64
router:
  name: edge-only
sweep:
  edge.speculation.method: [none, ngram, lookahead]
