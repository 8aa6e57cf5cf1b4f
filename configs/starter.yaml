# A demonstration that needs no key and no GPU. Both models run on this machine:
# the larger one stands in for a cloud model, so there is no bill and no network in its timings.
name: starter
dataset:
  path: starter
edge:
  backend: huggingface
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  system_prompt: Answer in one short sentence.
  max_tokens: 32
  concurrency: 8
cloud:
  backend: huggingface
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  system_prompt: Answer in one short sentence.
  max_tokens: 32
  concurrency: 8
  # An example, in USD per million tokens, to show what routing would save. Nothing is spent.
  price: {input: 0.15, output: 0.60, example: true}
router:
  name: random
sweep:
  # The first two runs generate every answer; the others are then served from the cache.
  router.name: [edge-only, cloud-only, random, cascade, oracle]
