# GSM8K word problems, a sample of the test set. The dataset downloads once.
# The cloud needs OPENAI_API_KEY. Check its price, and see the ceiling with --dry-run.
name: gsm8k
dataset:
  path: gsm8k
  limit: 200
edge:
  backend: huggingface
  model: HuggingFaceTB/SmolLM2-1.7B-Instruct
  max_tokens: 512
  concurrency: 8
cloud:
  backend: api
  model: gpt-4o-mini
  max_tokens: 512
  price: {input: 0.15, output: 0.60}
sweep:
  router.name: [edge-only, cloud-only, random, oracle]
