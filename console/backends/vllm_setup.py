"""From settings to what vLLM is given: its environment and its engine arguments. It imports no vLLM."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import psutil

from console.config.speculation import VllmSpeculation
from console.config.vllm import VllmSettings
from console.errors import BackendError

REPORTER = "console.backends.vllm_report.Reporter"
_CPU_KV_CACHE_BYTES = 4 * 2**30
# vLLM's own default is exactly five, which seldom matches in a short prompt.
_LOOKUP_TOKENS = {"prompt_lookup_min": 2, "prompt_lookup_max": 4}


def prepare_environment(one_machine: bool) -> None:
    """Before vLLM is imported. The operator's own values win."""
    defaults = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}
    # A forked engine would inherit this process's threads, CUDA context and pipes.
    defaults["VLLM_WORKER_MULTIPROC_METHOD"] = "spawn"
    if one_machine:
        # The engine's processes trust whoever connects to them, so they stay off the network.
        defaults |= {
            "VLLM_HOST_IP": "127.0.0.1",
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)


def engine_arguments(
    settings: VllmSettings, platform: str, model: Path, draft: Path | None
) -> dict[str, Any]:
    on_cpu = platform == "cpu"
    arguments: dict[str, Any] = {
        "model": str(model),
        # vLLM's own choice on a CPU is bfloat16, which most processors emulate.
        "dtype": "float32" if on_cpu and settings.dtype == "auto" else settings.dtype,
        "trust_remote_code": settings.trust_remote_code,
        "max_num_seqs": settings.concurrency,
        "tensor_parallel_size": settings.tensor_parallel_size,
        "pipeline_parallel_size": settings.pipeline_parallel_size,
        "distributed_executor_backend": None if settings.executor == "auto" else settings.executor,
        "gpu_memory_utilization": settings.gpu_memory_utilization,
        "max_model_len": settings.max_model_len,
        "quantization": settings.quantization,
        "enable_prefix_caching": settings.prefix_caching,
        "worker_extension_cls": REPORTER,
    }
    if not any(name.startswith("reasoning_parser") for name in settings.engine_args):
        arguments["structured_outputs_config"] = {"backend": "guidance"}
    if on_cpu:
        # Left alone, it compiles for minutes and takes nine tenths of the host's memory.
        arguments["enforce_eager"] = True
        if settings.gpu_memory_utilization is None:
            arguments["kv_cache_memory_bytes"] = min(
                _CPU_KV_CACHE_BYTES, psutil.virtual_memory().available // 4
            )
    if settings.speculation_method:
        arguments["speculative_config"] = _speculative_config(settings.speculation, draft)
        arguments["per_request_spec_decode_metrics"] = "summary"
    arguments |= settings.engine_args
    if settings.cuda_graphs is False:
        # Not enforce_eager, which would turn off compilation too and so overstate what graphs are worth.
        arguments["compilation_config"] = arguments.get("compilation_config", {}) | {"cudagraph_mode": "NONE"}
    return {name: value for name, value in arguments.items() if value is not None}


def _speculative_config(speculation: VllmSpeculation, draft: Path | None) -> dict[str, Any]:
    config: dict[str, Any] = {"method": speculation.method, "num_speculative_tokens": speculation.num_tokens}
    if draft is None:
        return config | _LOOKUP_TOKENS
    described = json.loads((draft / "config.json").read_text(encoding="utf-8"))
    if speculation.method == "eagle" and _is_eagle3(described):
        config["method"] = "eagle3"
    if speculation.method == "medusa":
        _require_medusa_heads(draft, config["num_speculative_tokens"])
    return config | {"model": str(draft)}


def _require_medusa_heads(draft: Path, wanted: int) -> None:
    """vLLM would make up the number with heads that have no weights in them."""
    # Imported here because the probe needs this module, and none of what these import.
    from console.engine.checkpoint import Checkpoint
    from console.speculation.heads import read_head
    from console.speculation.medusa import heads_and_layers

    heads, _ = heads_and_layers(read_head(Checkpoint(str(draft), draft)))
    if heads < wanted:
        fix = f"Set speculation.num_tokens to {heads} or fewer" if heads else "Check speculation.draft_model"
        raise BackendError(f"{draft} has {heads} Medusa heads. {fix}.")


def _is_eagle3(config: dict[str, Any]) -> bool:
    """Published EAGLE-3 heads often name a plain Llama architecture, but all have a draft vocabulary."""
    names = [*(config.get("architectures") or []), config.get("speculators_model_type") or ""]
    return "draft_vocab_size" in config or any("eagle3" in name.lower() for name in names)
