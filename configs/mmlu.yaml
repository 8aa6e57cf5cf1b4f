# Five-shot MMLU, a sample across its 57 subjects. The dataset downloads once.
# The cloud needs OPENAI_API_KEY. Check its price, and see the ceiling with --dry-run.
name: mmlu
dataset:
  path: mmlu
  shots: 5
  limit: 570
edge:
  backend: huggingface
  model: HuggingFaceTB/SmolLM2-1.7B-Instruct
  max_tokens: 8
  concurrency: 8
cloud:
  backend: api
  model: gpt-4o-mini
  max_tokens: 8
  price: {input: 0.15, output: 0.60}
sweep:
  router.name: [edge-only, cloud-only, random, oracle]
