"""The probe task: what torch and vLLM say that they can do on this machine."""

import dataclasses
import json
import logging
import os
import typing
from importlib.util import find_spec

from console.backends.vllm_setup import prepare_environment
from console.tasks import Machine, ProbeTask, VllmFacts
from console.text import one_line
from console.worker.link import Link

log = logging.getLogger(__name__)


async def run(task: ProbeTask, link: Link) -> None:
    link.on_stop(lambda: os._exit(1))
    from console.engine.device import available_devices, hardware_name

    facts = error = None
    if task.with_vllm and find_spec("vllm"):
        try:
            facts = _vllm_facts()
        except Exception as failure:  # A mismatched build fails in any way at all.
            log.exception("vLLM cannot be imported")
            error = one_line(f"{type(failure).__name__}: {failure}")
    machine = Machine({device: hardware_name(device) for device in available_devices()}, facts, error)
    link.send(json.dumps(dataclasses.asdict(machine)).encode() + b"\n")


def _vllm_facts() -> VllmFacts:
    prepare_environment(one_machine=True)
    import vllm
    from vllm.config.speculative import SpeculativeMethod
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.model_executor.layers.quantization import QUANTIZATION_METHODS
    from vllm.platforms import current_platform

    return VllmFacts(
        # Not the distribution's version, since rebuilds go by other names.
        version=vllm.__version__,
        platform=current_platform.device_type,
        engine_args=[
            field.name for field in dataclasses.fields(AsyncEngineArgs) if not field.name.startswith("_")
        ],
        methods=list(typing.get_args(SpeculativeMethod)),
        quantizations=list(QUANTIZATION_METHODS),
        default_memory_share=AsyncEngineArgs.gpu_memory_utilization,
    )
