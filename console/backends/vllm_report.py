"""Runs inside each of vLLM's own workers, which settle some settings late and never tell the front end."""

import os
from typing import Any


class Reporter:
    """vLLM mixes this into its worker class, so `self` is the worker."""

    def cloudedge_memory(self: Any) -> dict[str, Any]:
        """Its parent is the engine's process where there are several workers, and otherwise ours."""
        import torch

        on_gpu = self.device.type == "cuda"
        return {
            "pids": [os.getpid(), os.getppid()],
            "gpu_bytes": torch.cuda.max_memory_reserved(self.device) if on_gpu else None,
        }

    def cloudedge_report(self: Any, engine_args: list[str]) -> dict[str, Any]:
        from vllm.compilation.counter import compilation_counter
        from vllm.distributed import get_pp_group, get_tp_group

        config, runner, model = self.vllm_config, self.model_runner, self.get_model()
        # The attribute's name differs between vLLM's two model runners.
        drafter = getattr(runner, "drafter", None) or getattr(runner, "speculator", None)
        speculative = config.speculative_config if drafter is not None else None
        kernels = {
            layer.attn_backend.get_name()
            for layer in model.modules()
            if hasattr(layer, "attn_backend") and hasattr(layer.attn_backend, "get_name")
        }
        return {
            "device": str(next(model.parameters()).device),
            "dtype": str(config.model_config.dtype).removeprefix("torch."),
            "kernel": " + ".join(sorted(kernels)) or None,
            "quantization": config.model_config.quantization,
            "speculation": speculative.method if speculative else "none",
            "draft_tokens": speculative.num_speculative_tokens if speculative else None,
            "graphs_captured": compilation_counter.num_cudagraph_captured,
            "graph_mode": getattr(config.compilation_config.cudagraph_mode, "name", None),
            "tensor_parallel_size": get_tp_group().world_size,
            "pipeline_parallel_size": get_pp_group().world_size,
            "executor": str(config.parallel_config.distributed_executor_backend),
            "max_batch": config.scheduler_config.max_num_seqs,
            "max_model_len": config.model_config.max_model_len,
            "prefix_caching": config.cache_config.enable_prefix_caching,
            "gpu_memory_utilization": (
                None
                if config.cache_config.kv_cache_memory_bytes
                else config.cache_config.gpu_memory_utilization
            ),
            "grammars": _grammar_engine(config.structured_outputs_config),
            "engine_args": _read_back(config, engine_args),
        }


def _grammar_engine(config: Any) -> str:
    """Our grammars are llguidance's, and cover a reply's thinking, which a reasoning parser would skip."""
    return "llguidance" if config.backend == "guidance" and not config.reasoning_parser else "none"


def _read_back(config: Any, names: list[str]) -> dict[str, Any]:
    """Of the passed-through arguments, those that the resolved config holds as one plain value."""
    parts = [
        part
        for name, part in vars(config).items()
        if name.endswith("_config") and name != "speculative_config"
    ]
    found = {}
    for name in names:
        values = [getattr(part, name) for part in parts if hasattr(part, name)]
        if (
            values
            and isinstance(values[0], bool | int | float | str)
            and values.count(values[0]) == len(values)
        ):
            found[name] = values[0]
    return found
