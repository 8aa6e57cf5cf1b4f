# GPQA Diamond. It is gated: accept its terms on the Hugging Face hub, and set HF_TOKEN.
# Those terms ask that its questions not be shown online, so keep screenshots and outcomes private.
# The cloud needs OPENAI_API_KEY. Check its price, and see the ceiling with --dry-run.
name: gpqa
dataset:
  path: gpqa
  template: |-
    {question}

    Think step by step, then end with a line of the form "ANSWER: X", where X is the letter.
edge:
  backend: huggingface
  model: HuggingFaceTB/SmolLM2-1.7B-Instruct
  max_tokens: 1024
  concurrency: 8
cloud:
  backend: api
  model: gpt-4o-mini
  max_tokens: 1024
  price: {input: 0.15, output: 0.60}
sweep:
  router.name: [edge-only, cloud-only, random, oracle]
