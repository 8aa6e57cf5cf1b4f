# What share of a shop assistant's requests does a small local model answer as well as the cloud did?
#   cloudedge-console --batch configs/requests.yaml --dry-run
#   cloudedge-console tune configs/requests.yaml
# The log is model-written, requests and replies alike. It is a demonstration and not a benchmark, and it holds no
# token counts or timings, because none were measured. Two of its calls failed, and the plan says so.
name: requests
dataset:
  path: requests.jsonl       # or your own log, in any format of docs/logs.md
  grader: judge              # no request has a gold answer, so a judge compares each reply with the log's
  # limit: 1000              # a seeded sample, for a large log
edge:
  backend: huggingface
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  max_tokens: 96             # each request brings its own system message
  concurrency: 8
cloud:
  # The log's replies stand in for it, so it is never called. `tune` uses its price to say what routing would save.
  backend: api
  model: gpt-4o-mini
  # USD per million tokens; check your provider's current list.
  price: {input: 0.15, cached_input: 0.075, output: 0.60}
judge:
  # It runs on this machine and needs no key, but a model this small is a poor judge. For figures that you can
  # act on, use a strong one, such as: {backend: api, model: gpt-4o, price: auto}
  backend: huggingface
  model: HuggingFaceTB/SmolLM2-1.7B-Instruct
  concurrency: 8
router:
  name: edge-only
