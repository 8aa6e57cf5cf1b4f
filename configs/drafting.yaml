# Does it pay to draft on the edge and verify in the cloud? This compares that with plain streaming, over a
# simulated link. See docs/drafting.md.
name: drafting
dataset: {path: starter, subjects: arithmetic, limit: 6}
edge:
  backend: huggingface
  model: HuggingFaceTB/SmolLM2-135M-Instruct
cloud:
  backend: huggingface
  model: HuggingFaceTB/SmolLM2-1.7B-Instruct
  max_tokens: 64
router: {name: speculative}
sweep:
  router.name: [cloud-only, speculative]
  network.rtt_ms: [0, 100, 400]
