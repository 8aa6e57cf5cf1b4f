"""The routes of a stock vLLM server that verifying needs, and what their replies mean."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from console.backends.api import ApiBackend
from console.backends.api_faults import Refusal
from console.config.api import ApiSettings
from console.errors import TransientError
from console.records import Message

NO_PENALTIES = {"repetition_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}
"""They bend the tokens that the server generates, but not its scores for a draft, so the two would disagree."""


@dataclass(frozen=True, slots=True)
class Token:
    id: int
    text: str
    """As the server spells it alone, which says nothing useful of a part of a character."""
    logprob: float


@dataclass(frozen=True, slots=True)
class Pass:
    """What the server made of a context and a draft."""

    scores: list[list[Token]]
    """For each drafted token: it and the two likeliest in its place, with the likeliest first."""
    generated: Token
    """After the whole draft."""
    ended: bool
    """The generated token ends a reply."""
    shown: bool
    """The generated token has text in a reply, which a special token has not."""
    seconds: float
    """The round trip included."""


class VllmServer:
    """One serves one reply, whose bytes it counts. The connections are the backend's, and are shared."""

    def __init__(self, cloud: ApiBackend, settings: ApiSettings) -> None:
        self._cloud, self.settings = cloud, settings
        self._bytes_up = self._bytes_down = 0

    def take_bytes(self) -> tuple[int, int]:
        """Of the bodies that went up and came down since this was last asked."""
        counts, self._bytes_up, self._bytes_down = (self._bytes_up, self._bytes_down), 0, 0
        return counts

    async def post(self, route: str, **fields: Any) -> Any:
        body = {"model": self.settings.model} | fields
        status, reply = await self._cloud.call(route, body)
        if status != 200:
            refusal = Refusal(self.settings, status, reply, {}, streamed=False)
            raise refusal.explained().with_reason(refusal.summary)
        self._bytes_up += _size_bytes(body)
        self._bytes_down += _size_bytes(reply)
        return reply

    async def prompt(self, messages: list[Message]) -> list[int]:
        """By the server's own chat template."""
        variables = self.settings.extra_body.get("chat_template_kwargs")
        return await self.tokenize(messages=messages, chat_template_kwargs=variables)

    async def tokenize(self, **fields: Any) -> list[int]:
        reply = await self.post("../tokenize", add_special_tokens=False, **fields)
        with self._reading():
            return [int(token) for token in reply["tokens"]]

    async def detokenize(self, tokens: Sequence[int]) -> str:
        reply = await self.post("../detokenize", tokens=list(tokens))
        with self._reading():
            return "".join(reply["prompt"])

    async def complete(self, tokens: Sequence[int], **fields: Any) -> tuple[Any, float]:
        """The choice of a greedy completion, of one token unless `fields` say more, and the seconds it took."""
        usual = {"max_tokens": 1, "temperature": 0, "return_token_ids": True, **NO_PENALTIES}
        started = time.perf_counter()
        reply = await self.post("completions", prompt=list(tokens), **usual | fields)
        with self._reading():
            return dict(reply["choices"][0]), time.perf_counter() - started

    async def check(self, context: Sequence[int], draft: Sequence[int]) -> Pass:
        # Scores make the server read the whole context again. Without them, it may use its prefix cache.
        # The second likeliest token is asked for because it shows a tie.
        scoring = {"prompt_logprobs": 2} if draft else {}
        choice, seconds = await self.complete([*context, *draft], logprobs=0, **scoring)
        return self.read(choice, len(context), draft, seconds)

    def read(self, choice: Any, start: int, draft: Sequence[int], seconds: float) -> Pass:
        with self._reading():
            entries = choice["prompt_logprobs"][start:] if draft else ()
            scores = [_ranked(entry, token) for entry, token in zip(entries, draft, strict=True)]
            own, ended = choice["logprobs"], {"stop": True, "length": False}[choice["finish_reason"]]
            (token,), (text,), (logprob,) = choice["token_ids"], own["tokens"], own["token_logprobs"]
            generated = Token(int(token), "".join(text), float(logprob))
            return Pass(scores, generated, ended, bool(choice["text"]), seconds)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError):
            raise TransientError(f"{self.settings.host} sent a reply that is not one of vLLM's.") from None


def _ranked(entry: dict[str, Any], drafted: int) -> list[Token]:
    if str(drafted) not in entry or len(entry) < 2:
        raise ValueError("these are not the scores that were asked for")
    tokens = (
        Token(int(token), "".join(score["decoded_token"]), float(score["logprob"]))
        for token, score in entry.items()
    )
    return sorted(tokens, key=lambda token: -token.logprob)


def _size_bytes(body: Any) -> int:
    """Both ends write compact JSON in UTF-8."""
    return len(json.dumps(body, separators=(",", ":"), ensure_ascii=False).encode(errors="replace"))
