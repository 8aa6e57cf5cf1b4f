"""Says from a model's config alone, before its weights are downloaded, whether our engine can load it."""

from typing import Any

from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
)
from transformers.quantizers.auto import AutoHfQuantizer

from console.engine.checkpoint import Checkpoint, cannot_load
from console.errors import BackendError
from console.text import one_line


def read_config(checkpoint: Checkpoint, trust_remote_code: bool) -> Any:
    try:
        return AutoConfig.from_pretrained(checkpoint.folder, trust_remote_code=trust_remote_code)
    except Exception as error:
        raise cannot_load(checkpoint, error) from error


def require_loadable(checkpoint: Checkpoint, trust_remote_code: bool = False) -> None:
    config = read_config(checkpoint, trust_remote_code)
    model_class(checkpoint, config)
    quantization = getattr(config, "quantization_config", None)
    if quantization := quantization or getattr(config.get_text_config(), "quantization_config", None):
        _require_quantizer(checkpoint, quantization)


def model_class(checkpoint: Checkpoint, config: Any) -> Any:
    """The auto class of transformers that loads the model so that it can continue a text."""
    own_code = getattr(config, "auto_map", None) or {}
    if type(config) in MODEL_FOR_CAUSAL_LM_MAPPING or "AutoModelForCausalLM" in own_code:
        return AutoModelForCausalLM
    # Such as mistral3 and llava, which put an image encoder ahead of an ordinary language model.
    wraps_one = (
        not config.is_encoder_decoder and type(config.get_text_config()) in MODEL_FOR_CAUSAL_LM_MAPPING
    )
    if wraps_one and type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return AutoModelForImageTextToText
    raise BackendError(
        f"{checkpoint.name} is a {config.model_type} model, and backend: huggingface runs only decoder-only "
        "language models. Choose one of those, or try backend: vllm."
    )


def _require_quantizer(checkpoint: Checkpoint, quantization: dict[str, Any]) -> None:
    method = quantization.get("quant_method")
    if method is None and "bits" in quantization and "group_size" in quantization:
        raise BackendError(
            f"{checkpoint.name} is quantized for MLX, which neither local backend reads. Choose the original "
            "model, or serve this one with mlx_lm.server and use backend: api."
        )
    try:
        quantizer = AutoHfQuantizer.from_config(quantization, pre_quantized=True)
        quantizer.validate_environment(device_map=None, weights_only=True)
    except Exception as error:  # Each method has its own needs, and its own errors for them.
        raise BackendError(
            f"{checkpoint.name} is quantized with {method or 'an unnamed method'}, which backend: huggingface "
            "cannot load on this machine. Use backend: vllm, or the model before it was quantized. "
            f"transformers says: {one_line(str(error), 200)}"
        ) from error
