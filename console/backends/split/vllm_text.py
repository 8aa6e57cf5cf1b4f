"""A reply's text from the server's own spelling of its tokens, so that the edge needs no tokenizer."""

from types import MappingProxyType
from typing import Any

from console.backends.split.vllm_server import Token, VllmServer
from console.engine.chat import TextStream

_BROKEN = "\ufffd"


class _Characters:
    """A tokenizer whose tokens are code points, for `TextStream` to find stop strings in finished text."""

    added_tokens_decoder: Any = MappingProxyType({})
    all_special_tokens = all_special_ids = ()

    def decode(self, tokens: list[int], **_: Any) -> str:
        return "".join(map(chr, tokens))


_CHARACTERS = _Characters()


class ServerText:
    def __init__(self, server: VllmServer, stop: tuple[str, ...], word: Token) -> None:
        """`word` is any whole token. Some tokenizers drop a space at the start, so it is put before others."""
        self._server, self._word = server, word
        self._stream = TextStream(_CHARACTERS, stop)
        self._unfinished: list[int] = []
        """The tokens since the last that ended on a whole character."""

    @property
    def stopped(self) -> bool:
        return self._stream.stopped

    async def push(self, token: Token) -> str:
        """The text that this token releases."""
        characters = await self._whole_characters(token)
        return "".join(self._stream.push(ord(one)) for one in characters if not self.stopped)

    def end(self) -> str:
        """What was held back for a stop string. Half a character is dropped, as the server drops it."""
        return "" if self.stopped else self._stream.push(None, last=True)

    async def _whole_characters(self, token: Token) -> str:
        if token.text and _BROKEN not in token.text and not self._unfinished:
            return token.text
        self._unfinished.append(token.id)
        text = await self._server.detokenize([self._word.id, *self._unfinished])
        if text.endswith(_BROKEN):
            return ""
        self._unfinished = []
        return text.removeprefix(self._word.text)
