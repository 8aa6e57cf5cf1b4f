"""A cloud for which the edge drafts, behind the interface of any other backend."""

import random
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from itertools import count
from typing import Any

from console.backends.base import Backend, OnPhase, Ready
from console.backends.huggingface import HuggingFaceBackend
from console.backends.split.network import SimulatedLink, Stream
from console.backends.split.rounds import Edge, Rounds, Screen
from console.backends.split.verifiers import Verifier, verifier_for
from console.config.link import Link
from console.config.sides import SideSettings
from console.drafting import DraftTree
from console.engine.thread import device_thread
from console.errors import BackendError, RequestError
from console.peak_memory import PeakMemory
from console.privacy.create import detector_for
from console.records import Delta, Finish, Message, Sampling
from console.speculation.draft_model import ModelDrafter, tokenizer_digest
from console.speculation.ngram import Ngram
from console.speculation.tree import Drafter
from console.speculation.writer import Drafting

_SCREENED_CONTEXT_TOKENS = 48
"""A draft is screened with this much of the text before it, since it may only complete a private value."""


class DraftedBackend:
    def __init__(self, cloud: Backend, settings: SideSettings, link: Link) -> None:
        assert link.drafting
        self._cloud, self._settings, self._link, self._router = cloud, settings, link, link.drafting
        self._model = HuggingFaceBackend(link.draft_model) if link.draft_model else None
        self._slots: set[int] = set()

    async def devices(self) -> frozenset[str]:
        return await self._cloud.devices() | (await self._model.devices() if self._model else frozenset())

    async def start(self, on_phase: OnPhase) -> Ready:
        drafter = await self._start_the_edge(on_phase)
        ready = await self._cloud.start(on_phase)
        tokenizer = self._model.tokenizer if self._model else None
        try:
            verifier = await verifier_for(self._cloud, self._settings, tokenizer)
        except RequestError as error:
            raise BackendError(f"it could not be asked whether it can verify: {error}") from error
        self._require_same_tokens(verifier)
        self._edge = self._edge_for(verifier)
        self._stream: Stream = verifier.stream
        ready = self._described(ready, drafter, verifier)
        if self._link.network:
            simulated = SimulatedLink(self._cloud, self._link.network, verifier.stream)
            self._stream, ready = simulated.stream, simulated.labelled(ready)
        return ready

    async def _start_the_edge(self, on_phase: OnPhase) -> Ready | None:
        if not (self._model and self._link.draft_model):
            return None
        try:
            ready = await self._model.start(on_phase)
            self._model.model.tree_runner(self._link.draft_model.model)
        except BackendError as error:
            raise BackendError(f"the edge cannot draft for it: {error}") from error
        return ready

    def _require_same_tokens(self, verifier: Verifier) -> None:
        theirs, edge = verifier.facts.tokenizer, self._link.draft_model
        if self._model and edge and theirs and theirs != tokenizer_digest(self._model.tokenizer):
            raise BackendError(
                f"{edge.model} and {verifier.facts.model} have different tokenizers, so the edge's tokens mean "
                "nothing to the cloud. Choose an edge of the same family, or set router.drafter to lookup."
            )

    def _edge_for(self, verifier: Verifier) -> Edge:
        drafters: list[Drafter] = [] if self._router.drafter == "model" else [Ngram()]
        device = "cpu"
        if self._model:
            model = self._model.model
            drafters.insert(0, ModelDrafter(model.twin(), "the edge", verifier.facts.vocabulary))
            device = model.device
        drafting = Drafting(drafters, verifier.facts, self._router.num_tokens, device)
        thread = self._model.thread if self._model else device_thread("lookup")
        return Edge(self._router, drafting, thread, self._screen())

    def _screen(self) -> Screen | None:
        """A model can draft what it has memorised. Lookup only copies what the cloud has seen already."""
        if not (self._model and (detector := detector_for(self._link.rules))):
            return None
        tokenizer = self._model.tokenizer

        def may_leave(tokens: list[int], draft: DraftTree) -> bool:
            before = tokens[-_SCREENED_CONTEXT_TOKENS:]
            return not detector.kinds_in([tokenizer.decode(before + path) for path in draft.paths()])

        return may_leave

    def _described(self, cloud: Ready, drafter: Ready | None, verifier: Verifier) -> Ready:
        router = self._router
        in_effect: dict[str, Any] = {
            "verifier": verifier.name,
            "verifies_with": verifier.facts.model,
            "drafter": router.drafter,
            "draft_tokens": router.num_tokens,
        }
        hardware = cloud.conditions.hardware
        if drafter:
            in_effect |= {"draft_device": drafter.conditions.device, "draft_dtype": drafter.conditions.dtype}
            hardware += f", with drafts from {drafter.conditions.hardware}"
        own = {name: value for name, value in cloud.in_effect.items() if name != "speculation"}
        warnings = (*cloud.warnings, *verifier.warnings, *(drafter.warnings if drafter else ()))
        return Ready(replace(cloud.conditions, hardware=hardware), own | in_effect, warnings)

    async def stream(
        self, messages: list[Message], sampling: Sampling
    ) -> AsyncGenerator[Delta | Finish, None]:
        if sampling.temperature and sampling.seed is None:
            sampling = replace(sampling, seed=random.getrandbits(31))
        self._slots.add(slot := next(number for number in count() if number not in self._slots))
        rounds = Rounds(self._edge, slot, sampling)
        try:
            async with aclosing(
                self._stream(messages, replace(sampling, next_draft=rounds.next_draft))
            ) as items:
                async for item in items:
                    if isinstance(item, Finish):
                        yield (
                            replace(item, drafts=rounds.total, unstreamed_tokens=0) if rounds.total else item
                        )
                    elif verdict := item.verdict:
                        yield replace(
                            item, tokens=len(verdict.tokens), drafts=rounds.hear(verdict), verdict=None
                        )
                        if not verdict.last:
                            await rounds.answer(verdict)
                    else:
                        yield item
        finally:
            rounds.close()
            self._slots.discard(slot)

    def peak_memory(self) -> PeakMemory | None:
        return self._cloud.peak_memory()

    async def close(self) -> None:
        if self._model:
            await self._model.close()
        await self._cloud.close()
