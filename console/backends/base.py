"""What every backend offers: a cancellable stream of deltas for a list of messages."""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from console.drafting import VerifierFacts
from console.events import Phase
from console.peak_memory import PeakMemory
from console.records import Conditions, Delta, Finish, Message, Sampling
from console.replica_reading import ReplicaReading

WARM_UP_MESSAGES: list[Message] = [{"role": "user", "content": "Count from one to twenty, in words."}]
WARM_UP_SAMPLING = Sampling(max_tokens=4)


@dataclass(frozen=True)
class Ready:
    conditions: Conditions
    in_effect: dict[str, Any]
    """Read back from the loaded engine, not copied from the settings."""
    warnings: tuple[str, ...] = ()


class OnPhase(Protocol):
    def __call__(self, phase: Phase, share: float | None = None, /) -> object: ...


class Backend(Protocol):
    async def devices(self) -> frozenset[str]:
        """The devices of this machine that it will occupy. Known before `start`."""

    async def start(self, on_phase: OnPhase) -> Ready:
        """Load and warm up. Raises `BackendError`."""

    def stream(self, messages: list[Message], sampling: Sampling) -> AsyncGenerator[Delta | Finish, None]:
        """One attempt at one request. Closing the generator cancels it."""

    def peak_memory(self) -> PeakMemory | None:
        """Once it has started: the most that it has held, loading included. None if that cannot be read."""

    async def close(self) -> None: ...


@runtime_checkable
class Replicated(Protocol):
    """What a backend offers besides, if it has replicas."""

    on_warning: Callable[[str], object]
    """It hears of what happens outside any request, such as the loss of a replica."""

    def readings(self) -> list[ReplicaReading]: ...


@runtime_checkable
class Verifying(Protocol):
    """What a backend offers besides, if it honours `Sampling.next_draft` by itself."""

    async def verifier_facts(self) -> VerifierFacts: ...


class Predictor(Protocol):
    """A loaded model, asked token by token. It is how two forms of one model are compared."""

    async def prompt_and_reply(self, messages: list[Message], reply: str) -> tuple[list[int], str]:
        """The prompt's tokens, and its own reply without the thinking mark that the prompt holds already."""

    async def encode(self, text: str) -> list[int]: ...

    async def predict(self, prompt: list[int], following: list[int]) -> Any:
        """Log-probabilities after the prompt and each token: [1 + following, vocabulary], NaN if unknown."""
