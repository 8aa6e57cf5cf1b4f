"""The `vllm` backend, on vLLM's streaming engine with continuous batching."""

import asyncio
import itertools
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from console.backends.base import WARM_UP_MESSAGES, OnPhase, Ready
from console.backends.evidence import require_in_effect
from console.backends.memory import WorkerMemory
from console.backends.vllm_setup import engine_arguments, prepare_environment
from console.backends.workload import UNKNOWN_WORKLOAD, Workload
from console.config.vllm import VllmSettings
from console.conversation import ToolCall
from console.engine.chat import Prompt, Prompter, TextStream, load_tokenizer, tokens_to_hide
from console.engine.checkpoint import Checkpoint, fetch
from console.engine.device import dtype_warnings, hardware_name
from console.engine.sampling import request_seed
from console.errors import BackendError, CapabilityError, EngineCrashError, RequestError
from console.peak_memory import PeakMemory
from console.records import Conditions, Delta, Drafts, Finish, FinishReason, Message, Sampling, Usage
from console.text import one_line

log = logging.getLogger(__name__)

_SHUTDOWN_TIMEOUT_S = 30


class VllmBackend:
    def __init__(self, settings: VllmSettings, workload: Workload = UNKNOWN_WORKLOAD) -> None:
        self._settings, self._workload = settings, workload
        prepare_environment(one_machine=not settings.spans_machines)
        import vllm
        from vllm.platforms import current_platform

        self._vllm = vllm
        self._platform: str = current_platform.device_type
        self._engine: Any = None
        self._memory = WorkerMemory()
        self._request_ids = map(str, itertools.count())

    async def devices(self) -> frozenset[str]:
        if self._platform == "cpu":
            return frozenset({"cpu"})
        return frozenset(f"{self._platform}:{number}" for number in self._settings.device_ids)

    async def start(self, on_phase: OnPhase) -> Ready:
        loop = asyncio.get_running_loop()
        checkpoint = await asyncio.to_thread(
            self._load, lambda *news: loop.call_soon_threadsafe(partial(on_phase, *news))
        )
        in_effect = await self._in_effect()
        require_in_effect(self._settings, in_effect)
        on_phase("warm-up")
        for sampling in self._workload.warm_ups:
            with suppress(CapabilityError):  # Each request that needs a grammar will be told.
                async for _ in self.stream(WARM_UP_MESSAGES, sampling):
                    pass
        await self._engine.reset_prefix_cache()
        # Asked only once, since a call between steps would show in the timings of the requests in flight.
        self._shards: list[dict[str, Any]] = await self._engine.collective_rpc("cloudedge_memory", args=())
        device, shards = in_effect["device"], self._settings.shards
        hardware = hardware_name(device) + (f" x{shards}" if shards > 1 else "")
        conditions = Conditions(
            hardware, self._settings.concurrency, device, in_effect["dtype"], checkpoint.commit
        )
        return Ready(conditions, in_effect, (*self._warnings, *dtype_warnings(in_effect["dtype"], device)))

    def _load(self, on_phase: OnPhase) -> Checkpoint:
        from vllm.engine.arg_utils import AsyncEngineArgs
        from vllm.v1.engine.async_llm import AsyncLLM

        settings, trusted = self._settings, self._settings.trust_remote_code
        checkpoint = fetch(settings.model, settings.revision, trusted, partial(on_phase, "download"))
        draft: Path | None = None
        if name := settings.speculation.draft_model:
            draft = fetch(name, None, trusted, partial(on_phase, "download")).folder
        on_phase("load")
        self._memory.start()
        # The same tokenizer and template as on `huggingface`, so that the two backends see one prompt.
        self._tokenizer = load_tokenizer(checkpoint, trusted)
        self._prompter = Prompter(self._tokenizer, settings.chat_template_kwargs)
        self._warnings = self._prompter.check(checkpoint, settings.with_system_prompt(WARM_UP_MESSAGES))
        self._warnings += self._workload.check(settings.model, self._prompter.tool_use.lack)
        arguments = engine_arguments(settings, self._platform, checkpoint.folder, draft)
        log.info("vLLM engine arguments: %s", arguments)
        try:
            self._engine = AsyncLLM.from_engine_args(AsyncEngineArgs(**arguments))
        except RuntimeError as error:
            raise EngineCrashError("vLLM's engine did not start.") from error
        except Exception as error:  # Its config classes raise whatever pydantic or a model's code does.
            raise BackendError(f"vLLM refuses these settings: {_reason(error)}") from error
        return checkpoint

    async def _in_effect(self) -> dict[str, Any]:
        reports = await self._engine.collective_rpc(
            "cloudedge_report", args=(list(self._settings.engine_args),)
        )
        # Only the last pipeline stage holds the drafter. The fewest graphs are what every shard has.
        graphs = min(report["graphs_captured"] for report in reports)
        first = {"device": reports[0]["device"], "graphs_captured": graphs}
        in_effect: dict[str, Any] = {"engine": f"vLLM {self._vllm.__version__}"} | reports[-1] | first
        self._context_tokens: int = in_effect["max_model_len"]
        self._takes_grammars = in_effect["grammars"] != "none"
        return in_effect | self._prompter.facts()

    async def stream(
        self, messages: list[Message], sampling: Sampling
    ) -> AsyncGenerator[Delta | Finish, None]:
        from vllm.exceptions import VLLMClientError
        from vllm.v1.engine.exceptions import EngineDeadError, EngineGenerateError

        prompt = self._prompter.prompt(messages, self._context_tokens, sampling.live, sampling.form)
        reader = _Reader(self._tokenizer, sampling.stop, prompt)
        parameters = self._parameters(replace(sampling, stop=reader.stop_for_vllm), prompt)
        tokens, reused = 0, None
        try:
            (rendered,) = await self._engine.renderer.render_cmpl_async([{"prompt_token_ids": prompt.tokens}])
            outputs = self._engine.generate(rendered, parameters, next(self._request_ids))
            # Closing vLLM's generator aborts the request in the engine.
            async with aclosing(outputs):
                async for output in outputs:
                    piece = output.outputs[0]
                    reused = output.num_cached_tokens if reused is None else reused
                    delta = reader.delta(piece)
                    tokens += delta.tokens or 0
                    if delta.tokens or delta.text:
                        yield delta
                    if reason := reader.finish_reason(piece):
                        usage = Usage(len(prompt.tokens), tokens, reused_tokens=reused)
                        yield Finish(
                            reason, usage, drafts=self._drafts(piece, tokens), tool_calls=reader.calls
                        )
                        if piece.finish_reason is None:
                            return  # The stop string was matched here, so the engine has to be stopped.
        except EngineDeadError as error:
            raise EngineCrashError("vLLM's engine died.") from error
        except (VLLMClientError, EngineGenerateError) as error:
            raise RequestError(f"vLLM refuses this request: {_reason(error.__cause__ or error)}") from error

    def _parameters(self, sampling: Sampling, prompt: Prompt) -> Any:
        from vllm.sampling_params import RequestOutputKind

        return self._vllm.SamplingParams(
            max_tokens=min(sampling.max_tokens, self._context_tokens - len(prompt.tokens)),
            temperature=sampling.temperature,
            top_p=sampling.top_p,
            repetition_penalty=sampling.repetition_penalty,
            stop=list(sampling.stop),
            seed=request_seed(sampling.seed, prompt.tokens),
            logprobs=0,  # The chosen token's, and no alternatives.
            output_kind=RequestOutputKind.DELTA,
            **self._held_to(prompt.grammar),
        )

    def _held_to(self, grammar: str | None) -> dict[str, Any]:
        if grammar is None:
            return {}
        if not self._takes_grammars:
            raise CapabilityError(
                "this request needs vLLM's guidance backend, with no reasoning parser ahead of it. Remove "
                "structured_outputs_config and reasoning_parser from engine_args.",
                "response_format",
            )
        from vllm.sampling_params import StructuredOutputsParams

        return {"structured_outputs": StructuredOutputsParams(grammar=grammar)}

    def _drafts(self, piece: Any, tokens: int) -> Drafts | None:
        if not self._settings.speculation_method:
            return None
        if (metrics := piece.spec_decode_metrics) is None:
            # A stop string ends a reply in vLLM's front end, which the engine's counts do not reach.
            return None
        # Entry j counts the passes that accepted j tokens.
        accepted = sum(j * passes for j, passes in enumerate(metrics.histogram))
        return Drafts.of(metrics.num_draft_tokens, accepted, sum(metrics.histogram), tokens)

    def peak_memory(self) -> PeakMemory | None:
        if self._settings.spans_machines:
            return None
        if self._platform == "cpu":
            return self._memory.peak(pid for shard in self._shards for pid in shard["pids"])
        # vLLM reserves a GPU's memory as it starts, for the largest batch that it will run.
        reserved = [shard["gpu_bytes"] for shard in self._shards]
        return PeakMemory(sum(reserved), "gpu") if all(reserved) else None

    async def close(self) -> None:
        self._memory.close()
        if self._engine:
            await asyncio.to_thread(self._engine.shutdown, timeout=_SHUTDOWN_TIMEOUT_S)


class _Reader:
    """Turns vLLM's pieces of one reply into deltas.

    vLLM's text has all special tokens or none. So where thinking marks are among them, or the reply may call
    tools, the text is decoded here, and the stop strings are matched here too.
    """

    def __init__(self, tokenizer: Any, stop: tuple[str, ...], prompt: Prompt) -> None:
        is_plain = tokens_to_hide(tokenizer) is None and prompt.call_reader is None
        self._own_text = None if is_plain else TextStream(tokenizer, stop, prompt.call_reader)
        self.stop_for_vllm = () if self._own_text else stop
        self._unsent_mark = prompt.thinking_mark
        self._tokens: list[int] = []
        self._constraint = None
        if prompt.grammar:
            from console.engine.constraint import Constraint

            self._constraint = Constraint(prompt.grammar, tokenizer)

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return self._own_text.calls if self._own_text else ()

    def delta(self, piece: Any) -> Delta:
        text, count = (
            _decoded(self._own_text, piece) if self._own_text else (piece.text, len(piece.token_ids))
        )
        if self._constraint:
            self._tokens += piece.token_ids
            # A stop string of the request's own may end it anywhere.
            stopped = piece.stop_reason or (self._own_text and self._own_text.stopped)
            if piece.finish_reason == "stop" and not stopped:
                self._constraint.check_whole(self._tokens[:-1])
        if count:
            text, self._unsent_mark = self._unsent_mark + text, ""
        pairs = zip(piece.token_ids[:count], piece.logprobs or (), strict=False)
        return Delta(text, count, tuple(found[token].logprob for token, found in pairs))

    def finish_reason(self, piece: Any) -> FinishReason | None:
        if piece.finish_reason == "stop" or (self._own_text and self._own_text.stopped):
            return "stop"
        return "length" if piece.finish_reason == "length" else None


def _decoded(stream: TextStream, piece: Any) -> tuple[str, int]:
    """The text that a piece releases, and how many of its tokens it took to reach a stop string or its end."""
    text, count = "", 0
    for count, token in enumerate(piece.token_ids, start=1):
        last = piece.finish_reason is not None and count == len(piece.token_ids)
        is_end_token = last and piece.finish_reason == "stop"
        text += stream.push(None if is_end_token else token, last)
        if stream.stopped:
            break
    return text, count


def _reason(error: BaseException) -> str:
    """pydantic's message buries the cause among the input and a link."""
    details = error.errors() if hasattr(error, "errors") else None
    text = f"{'.'.join(map(str, details[0]['loc']))} {details[0]['msg']}" if details else str(error)
    return one_line(text.replace("Value error, ", ""), 500)
