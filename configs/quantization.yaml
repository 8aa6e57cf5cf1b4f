# Which quantisation is good enough? One table of accuracy, speed and memory. The GGUF runs need llama-server.
#   cloudedge-console --batch configs/quantization.yaml
#   cloudedge-console report --html report.html            the same, with a plot
# To use GGUF files that you have, put their paths in place of the bartowski names. A relative path starts from
# this file's folder. For a quicker look, add --set dataset.limit=50.
name: quantization
dataset:
  path: gsm8k
  limit: 200
edge:
  backend: huggingface
  model: HuggingFaceTB/SmolLM2-1.7B-Instruct
  max_tokens: 320
router:
  name: edge-only
sweep:
  runs:
    - edge: {backend: huggingface}   # unquantised, which makes it the baseline
    - edge: {quantization: int8}
    - edge: {backend: llamacpp, model: "bartowski/SmolLM2-1.7B-Instruct-GGUF:Q8_0"}
    - edge: {backend: llamacpp, model: "bartowski/SmolLM2-1.7B-Instruct-GGUF:Q4_K_M"}
    - edge: {backend: llamacpp, model: "bartowski/SmolLM2-1.7B-Instruct-GGUF:Q4_0"}
