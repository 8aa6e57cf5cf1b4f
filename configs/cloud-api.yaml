# A local edge model against a real cloud API. Export OPENAI_API_KEY, then see what it would cost:
#   cloudedge-console --batch configs/cloud-api.yaml --dry-run
name: cloud-api
dataset:
  path: starter              # or your own JSONL or CSV file, relative to this one
edge:
  backend: huggingface
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  system_prompt: Answer in one short sentence.
  max_tokens: 32
  concurrency: 8
cloud:
  backend: api
  model: gpt-4o-mini
  # base_url: http://127.0.0.1:8000/v1    # any compatible server; unset: OPENAI_BASE_URL, else OpenAI
  api_key_env: OPENAI_API_KEY
  system_prompt: Answer in one short sentence.
  max_tokens: 32
  concurrency: 16
  # USD per million tokens; check your provider's current list. `price: auto` looks them up offline.
  price: {input: 0.15, cached_input: 0.075, output: 0.60}
router:
  name: random
sweep:
  router.name: [edge-only, cloud-only, random, oracle]
