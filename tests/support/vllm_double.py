"""Stands in for vLLM's modules: it records what reaches the engine, and can misreport what is in effect.

The real engine is tested in tests/vllm_engine.
"""

import sys
from types import SimpleNamespace

from console.tasks import Machine, VllmFacts


class VllmDouble:
    def __init__(self, monkeypatch):
        self.engines, self.requests = [], []
        self.misreport = {}
        self.drafted = 4
        self.pieces = [("It", [1], None), (" is 1.", [2, 3, 4], "stop")]
        self.platform = SimpleNamespace(device_type="cpu")
        error = type("VllmError", (Exception,), {})
        modules = {
            "vllm": {"__version__": "0.32.0", "SamplingParams": dict},
            "vllm.platforms": {"current_platform": self.platform},
            "vllm.engine.arg_utils": {"AsyncEngineArgs": dict},
            "vllm.v1.engine.async_llm": {
                "AsyncLLM": SimpleNamespace(from_engine_args=lambda a: _Engine(self, a))
            },
            "vllm.v1.engine.exceptions": {"EngineDeadError": error, "EngineGenerateError": error},
            "vllm.exceptions": {"VLLMClientError": error},
            "vllm.sampling_params": {"RequestOutputKind": SimpleNamespace(DELTA="delta")},
        }
        for name, members in modules.items():
            monkeypatch.setitem(sys.modules, name, SimpleNamespace(**members))


class _Engine:
    def __init__(self, double, arguments):
        self._double, self._arguments = double, arguments
        self.renderer = self
        double.engines.append(arguments)

    async def collective_rpc(self, method, args):
        if method == "cloudedge_memory":
            return [{"pids": [], "gpu_bytes": 3 * 2**30}]
        given = self._arguments
        speculative = given.get("speculative_config", {})
        no_graphs = (
            given.get("enforce_eager") or given.get("compilation_config", {}).get("cudagraph_mode") == "NONE"
        )
        echoed = (
            "dtype",
            "quantization",
            "tensor_parallel_size",
            "pipeline_parallel_size",
            "gpu_memory_utilization",
        )
        report = {name: given.get(name) for name in echoed} | {
            "device": "cpu",
            "speculation": speculative.get("method", "none"),
            "draft_tokens": speculative.get("num_speculative_tokens"),
            "graphs_captured": 0 if no_graphs else 5,
            "executor": given.get("distributed_executor_backend", "uni"),
            "max_batch": given["max_num_seqs"],
            "max_model_len": given.get("max_model_len", 1024),
            "prefix_caching": given.get("enable_prefix_caching", True),
            "grammars": "llguidance",
            "engine_args": {name: given[name] for name in args[0]},
        }
        return [report | self._double.misreport]

    async def render_cmpl_async(self, prompts):
        return prompts

    async def generate(self, prompt, parameters, request_id):
        self._double.requests.append((prompt, parameters))
        drafted = self._double.drafted
        metrics = SimpleNamespace(num_draft_tokens=drafted, histogram=[0, 0, 1] if drafted else [0, 0, 0])
        for text, tokens, reason in self._double.pieces:
            logprobs = [{token: SimpleNamespace(logprob=-0.5)} for token in tokens]
            piece = SimpleNamespace(
                text=text,
                token_ids=tokens,
                logprobs=logprobs,
                finish_reason=reason,
                spec_decode_metrics=metrics,
            )
            yield SimpleNamespace(outputs=[piece], num_cached_tokens=1)

    async def reset_prefix_cache(self):
        pass

    def shutdown(self, timeout):
        pass


class ScriptedProber:
    """A machine with any vLLM, and any number of GPUs."""

    def __init__(self, gpus=0, **facts):
        usual = {
            "version": "0.32.0",
            "platform": "cuda" if gpus else "cpu",
            "engine_args": ["block_size", "kv_cache_memory_bytes", "enforce_eager"],
            "methods": ["ngram", "draft_model", "eagle", "eagle3", "medusa"],
            "quantizations": ["awq", "fp8"],
        }
        devices = {f"cuda:{n}": "GPU" for n in range(gpus)} | {"cpu": "CPU"}
        self._machine = Machine(devices, VllmFacts(**usual | facts))

    def machine(self, with_vllm=False):
        return self._machine
