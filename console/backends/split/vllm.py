"""A stock vLLM server as the verifier. Each round is a completion whose prompt ends with the draft.

The server scores every token of that prompt, which tells how far it would have written the draft itself.
"""

import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Literal

from console.backends.api import ApiBackend
from console.backends.split.vllm_probe import Findings
from console.backends.split.vllm_server import Pass, Token, VllmServer
from console.backends.split.vllm_text import ServerText
from console.config.api import ApiSettings
from console.drafting import Verdict
from console.errors import PromptTooLongError
from console.records import Delta, Finish, Message, Sampling, Usage

_Role = Literal["text", "hidden", "end"]
_MAY_BE_SPECIAL = re.compile(r"[<\[|◁〈].*\w")
"""Such as `</s>`, `[/INST]` and `<|im_end|>`. Matching an ordinary token costs one round, once."""
_LEAST_S = 1e-6


class VllmVerifier:
    name = "a vLLM server, through prompt_logprobs"

    def __init__(self, cloud: ApiBackend, settings: ApiSettings, found: Findings) -> None:
        self._cloud, self._settings, self._found = cloud, settings, found
        self.facts, self.warnings = found.facts, found.warnings
        self._roles: dict[int, _Role] = {}
        """Of tokens that may be special. No route lists those, so each is learnt when the server generates it."""

    def stream(self, messages: list[Message], sampling: Sampling) -> AsyncGenerator[Delta | Finish, None]:
        if obstacle := _obstacle(messages, sampling):
            return self._plain(messages, sampling, obstacle)
        return self._in_rounds(messages, sampling)

    async def _plain(
        self, messages: list[Message], sampling: Sampling, obstacle: str
    ) -> AsyncGenerator[Delta | Finish, None]:
        warning = (
            f"vLLM cannot verify drafts for a request with {obstacle}, so it was answered without drafts."
        )
        async with aclosing(self._cloud.stream(messages, replace(sampling, next_draft=None))) as items:
            async for item in items:
                if isinstance(item, Finish):
                    item = replace(
                        item, warning=f"{warning} Also, {item.warning}" if item.warning else warning
                    )
                yield item

    async def _in_rounds(
        self, messages: list[Message], sampling: Sampling
    ) -> AsyncGenerator[Delta | Finish, None]:
        assert sampling.next_draft
        server = VllmServer(self._cloud, self._settings)
        prompt = await server.prompt(messages)
        limit = self._reply_limit(len(prompt), sampling.max_tokens)
        text = ServerText(server, sampling.stop, self._found.word)
        reply: list[int] = []
        draft: Sequence[int] = ()
        while True:
            checked = await server.check(prompt + reply, draft)
            sure, is_in_doubt = self._certain(checked, draft)
            taken, piece, ended = await self._spell(sure, text)
            first, reply = not reply, reply + [token.id for token in taken]
            last = ended or len(reply) == limit
            up, down = server.take_bytes()
            verdict = Verdict(
                tuple(token.id for token in taken),
                max(checked.seconds - self._found.rtt_s, _LEAST_S),
                last,
                tuple(prompt) if first else None,
                bytes_up=up,
                bytes_down=down,
            )
            logprobs = tuple(token.logprob for token in taken) if sampling.logprobs else None
            yield Delta(piece + text.end() if last else piece, len(taken), logprobs, verdict=verdict)
            if last:
                yield Finish("stop" if ended else "length", Usage(len(prompt), len(reply)))
                return
            paths = (await sampling.next_draft()).paths()
            # The server always adds a token, which needs room too. A doubt is settled by that token.
            draft = paths[0][: limit - len(reply) - 1] if paths and not is_in_doubt else ()

    def _reply_limit(self, prompt_tokens: int, max_tokens: int) -> int:
        context_tokens = self._found.context_tokens
        if prompt_tokens >= context_tokens:
            raise PromptTooLongError(
                f"the prompt has {prompt_tokens:,} tokens, and the server's context holds {context_tokens:,}. "
                "Shorten it, or start the server with a longer context."
            )
        return min(max_tokens, context_tokens - prompt_tokens)

    def _certain(self, checked: Pass, draft: Sequence[int]) -> tuple[list[Token], bool]:
        """The tokens that the server would surely have written, and whether a doubt cut them short.

        Scores do not say which of two equals the server would pick, nor whether a token ends the reply.
        """
        self._learn(checked)
        tokens: list[Token] = []
        for drafted, (best, second, *_) in zip(draft, checked.scores, strict=True):
            is_unknown = best.id not in self._roles and _MAY_BE_SPECIAL.search(best.text)
            if is_unknown or best.logprob == second.logprob:
                return tokens, True
            tokens.append(best)
            if best.id != drafted:
                return tokens, False
        return [*tokens, checked.generated], False

    def _learn(self, checked: Pass) -> None:
        token = checked.generated
        if checked.ended:
            self._roles[token.id] = "end"
        elif _MAY_BE_SPECIAL.search(token.text):
            self._roles[token.id] = "text" if checked.shown else "hidden"

    async def _spell(self, tokens: list[Token], text: ServerText) -> tuple[list[Token], str, bool]:
        """The tokens up to any end of the reply, their text, and whether it has ended."""
        piece = ""
        for count, token in enumerate(tokens, start=1):
            role = self._roles.get(token.id, "text")
            piece += await text.push(token) if role == "text" else ""
            if role == "end" or text.stopped:
                return tokens[:count], piece, True
        return tokens, piece, False


def _obstacle(messages: list[Message], sampling: Sampling) -> str | None:
    """What of a request the completions route could not honour, if anything."""
    if sampling.temperature or sampling.repetition_penalty != 1:
        return "a temperature above 0" if sampling.temperature else "a repetition penalty"
    if sampling.form or {"tools", "response_format"} & sampling.extra.keys():
        return "tools or a response format"
    if sampling.extra:
        return "fields of its own for the server"
    parts = (part for one in messages if isinstance(one.get("content"), list) for part in one["content"])
    return "images, audio or files" if any(part.get("type") != "text" for part in parts) else None
