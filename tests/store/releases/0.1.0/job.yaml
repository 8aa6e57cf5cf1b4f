dataset: {path: starter, limit: 6}
edge:
  backend: huggingface
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  system_prompt: Answer in one short sentence.
  max_tokens: 16
cloud:
  backend: huggingface
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  max_tokens: 16
  price: {input: 0.15, output: 0.60}
sweep:
  runs:
    - router: {name: oracle}
    - router: {name: cascade, threshold: 0.3}
    - router: {name: bert, model: distilbert/distilbert-base-uncased-finetuned-sst-2-english, cloud_label: POSITIVE, threshold: 0.01}
    - {router: {name: edge-only}, edge: {speculation: {method: ngram, num_tokens: 2}}}
