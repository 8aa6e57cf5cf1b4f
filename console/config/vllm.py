"""The settings of the `vllm` backend, speculation among them."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, JsonValue, ValidationInfo, field_validator

from console.config.base import Neutral, NotIdentity, Settings
from console.config.sides import LocalSettings

DEFAULT_DRAFT_TOKENS = 3
_NEED_A_CHECKPOINT = ("draft_model", "eagle", "medusa")

# Engine arguments that the backend sets or would override, each with what to use instead.
_OWN_ENGINE_ARGS = {
    **{name: name for name in ("model", "revision", "dtype", "seed", "quantization", "max_model_len")},
    **{name: name for name in ("tensor_parallel_size", "pipeline_parallel_size", "gpu_memory_utilization")},
    **dict.fromkeys(("speculative_config", "spec_method", "spec_model", "spec_tokens"), "speculation"),
    **dict.fromkeys(("tokenizer", "tokenizer_revision", "skip_tokenizer_init", "served_model_name"), "model"),
    **dict.fromkeys(("generation_config", "override_generation_config"), "the sampling fields"),
    **dict.fromkeys(("worker_extension_cls", "per_request_spec_decode_metrics", "logprobs_mode"), None),
    "trust_remote_code": "trust_remote_code",
    "distributed_executor_backend": "executor",
    "enable_prefix_caching": "prefix_caching",
    "max_num_seqs": "concurrency",
    "hf_token": "the variable HF_TOKEN",
    "download_dir": "the variable HF_HUB_CACHE",
}


class Speculation(Settings):
    unavailable: ClassVar[dict[str, str]] = {
        "lookahead": "vLLM has no lookahead decoding. The nearest is ngram."
    }

    method: Annotated[
        Literal["none", "ngram", "draft_model", "eagle", "medusa", "lookahead"], Neutral("none")
    ] = "none"
    """What drafts the tokens that the model then checks. EAGLE's version is told from its checkpoint."""
    num_tokens: Annotated[int | None, Neutral(None)] = Field(None, ge=1, le=64, validate_default=True)
    """Tokens drafted for each pass. Unset, it is 3."""
    draft_model: Annotated[str | None, Neutral(None)] = Field(None, min_length=1, validate_default=True)
    """The hub name or folder of the draft model, or of the EAGLE or Medusa head."""

    @field_validator("num_tokens", mode="before")
    @classmethod
    def _a_fixed_number(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, str) and value.lower() == "auto":
            raise ValueError(
                f"vLLM cannot size drafts as it goes. Give a number, such as {DEFAULT_DRAFT_TOKENS}"
            )
        # Filled in here, so that the number is in the cache key and in the resolved job.
        return DEFAULT_DRAFT_TOKENS if value is None and info.data.get("method", "none") != "none" else value

    @field_validator("draft_model")
    @classmethod
    def _given_where_needed(cls, value: str | None, info: ValidationInfo) -> str | None:
        if value is None and info.data.get("method") in _NEED_A_CHECKPOINT:
            raise ValueError(f"is required by {info.data['method']}. Give a hub name or a folder")
        return value


class VllmSettings(LocalSettings):
    summary = "A model on vLLM's engine, on one GPU, several, or several machines."

    backend: Literal["vllm"] = "vllm"
    speculation: Speculation = Field(default_factory=Speculation)
    """Speculative decoding, as `{method: ngram}`. The text stays the model's own."""
    cuda_graphs: Annotated[bool | None, Neutral(None)] = None
    """Replay decoding steps as CUDA graphs. Unset, vLLM captures them wherever it can."""
    tensor_parallel_size: Annotated[int, Neutral(1)] = Field(1, ge=1, le=1024)
    """GPUs that share each layer. It must divide the model's attention heads."""
    pipeline_parallel_size: Annotated[int, Neutral(1)] = Field(1, ge=1, le=1024)
    """Stages that the layers are split into."""
    executor: Annotated[Literal["auto", "mp", "ray"], Neutral("auto")] = "auto"
    """What runs the shards: `mp` is processes on this machine, and `ray` spans a Ray cluster."""
    gpu_memory_utilization: Annotated[
        float | None, NotIdentity("only sizes the key-value cache", affects_timing=True)
    ] = Field(None, gt=0, le=1)
    """The share of each GPU's memory to take; on a CPU, of the host's. Unset, it is vLLM's default."""
    max_model_len: Annotated[int | None, Neutral(None)] = Field(None, ge=64)
    """The most tokens in a prompt and its reply together. Unset, it is the model's own limit."""
    quantization: Annotated[str | None, Neutral(None)] = Field(None, min_length=1)
    """One of vLLM's methods, such as `fp8` or `awq`. Unset, the checkpoint decides."""
    engine_args: Annotated[dict[str, JsonValue], Neutral({})] = Field(default_factory=dict)
    """More of vLLM's engine arguments, checked against the installed version's."""

    @field_validator("quantization")
    @classmethod
    def _in_any_case(cls, value: str | None) -> str | None:
        return value and value.lower()

    @field_validator("engine_args")
    @classmethod
    def _no_second_opinion(cls, value: dict[str, JsonValue], info: ValidationInfo) -> dict[str, JsonValue]:
        for name in sorted(_OWN_ENGINE_ARGS.keys() & value.keys()):
            instead = _OWN_ENGINE_ARGS[name]
            raise ValueError(
                f"cannot hold {name}. " + (f"Use {instead}" if instead else "The backend sets it")
            )
        compilation, graphs = value.get("compilation_config", {}), info.data.get("cuda_graphs")
        if graphs is not None and (not isinstance(compilation, dict) or "cudagraph_mode" in compilation):
            raise ValueError("compilation_config would overrule cuda_graphs. Set only one of them")
        if graphs and value.get("enforce_eager"):
            raise ValueError("enforce_eager turns off the graphs that cuda_graphs asks for. Remove one")
        return value

    def inapplicable(self) -> dict[str, str]:
        reasons = {}
        method = self.speculation.method
        if self.speculation.draft_model and method not in _NEED_A_CHECKPOINT:
            needing = ", ".join(_NEED_A_CHECKPOINT)
            reasons["speculation.draft_model"] = (
                f"speculation.method is {method}, and only {needing} load one"
            )
        if self.speculation.num_tokens and method == "none":
            reasons["speculation.num_tokens"] = "speculation.method is none, so nothing is drafted"
        if self.gpu_memory_utilization and "kv_cache_memory_bytes" in self.engine_args:
            reasons["gpu_memory_utilization"] = "vLLM ignores it once engine_args has kv_cache_memory_bytes"
        return reasons

    @property
    def checkpoints(self) -> dict[str, str]:
        draft = self.speculation.draft_model
        return super().checkpoints | ({"speculation.draft_model": draft} if draft else {})

    @property
    def speculation_method(self) -> str | None:
        return None if self.speculation.method == "none" else self.speculation.method

    @property
    def shards(self) -> int:
        return self.tensor_parallel_size * self.pipeline_parallel_size

    @property
    def spans_machines(self) -> bool:
        return self.executor == "ray" or bool({"nnodes", "data_parallel_address"} & self.engine_args.keys())
