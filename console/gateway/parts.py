"""What one policy can hand on to the next at a reload, such as a loaded model, and when it may."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

from console.config.routers import BertSettings
from console.config.sides import SideSettings
from console.keys import canonical_json
from console.store.stamps import stamp_of

Value = TypeVar("Value")

# The gateway applies these to each request itself. Any other field needs a new backend, so a field that is
# missing here only costs a load.
_PER_REQUEST = {
    *("system_prompt", "temperature", "top_p", "max_tokens", "stop", "seed", "repetition_penalty"),
    *("price", "max_cost_usd", "max_retries", "use_cache"),
}


@dataclass
class _Part:
    value: Any
    closing: AsyncExitStack
    is_model: bool
    users: int = 0


class Parts:
    """A part is opened for the first policy that needs it, and closed after the last one that does."""

    def __init__(self) -> None:
        self._open: dict[str, _Part] = {}
        self.left_garbage = False
        """Whether a model has been closed, or has failed to load, since this was last cleared."""

    async def use(
        self,
        key: object,
        start: Callable[[AsyncExitStack], Awaitable[Value]],
        stack: AsyncExitStack,
        is_model: bool = False,
    ) -> Value:
        """Holds the part until `stack` closes. `key` is plain data, and `start` gets the part's own stack."""
        name = canonical_json(key)
        if name not in self._open:
            try:
                async with AsyncExitStack() as closing:
                    self._open[name] = _Part(await start(closing), closing.pop_all(), is_model)
            except Exception:
                self.left_garbage |= is_model
                raise
        self._open[name].users += 1
        stack.push_async_callback(self._release, name)
        return cast(Value, self._open[name].value)

    async def _release(self, name: str) -> None:
        part = self._open[name]
        part.users -= 1
        if not part.users:
            del self._open[name]
            await part.closing.aclose()
            self.left_garbage |= part.is_model


def backend_key(settings: SideSettings, needs_logprobs: bool) -> object:
    """Sides with equal keys can use one backend."""
    # Some engines find out only as they start whether they can give log-probabilities.
    checks_logprobs = needs_logprobs and settings.loads_model and not settings.always_has_logprobs
    weights = [file_stamps(name) for name in settings.all_checkpoints.values()]
    return [
        settings.model_dump(mode="json", exclude=_PER_REQUEST),
        weights,
        checks_logprobs,
        repr(settings.link),
    ]


def classifier_key(settings: BertSettings) -> object:
    return [settings.model_dump(mode="json", exclude={"threshold"}), file_stamps(settings.model)]


def file_stamps(name: str) -> list[str]:
    """They change when the file, or one at the top of the folder, is written. A hub's model has none."""
    path = Path(name)
    with suppress(OSError):
        if path.is_absolute():
            return [
                stamp_of(one)
                for one in (sorted(path.iterdir()) if path.is_dir() else [path])
                if one.is_file()
            ]
    return []
