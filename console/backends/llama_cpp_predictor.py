"""Asks llama-server what it expects at each token of a text. It scores no prompt, so each takes a request."""

from typing import Any

import numpy as np

from console.backends.llama_cpp_server import Server
from console.config.llama_cpp import LlamaCppSettings
from console.engine.thinking import open_mark
from console.engine.turns import as_text
from console.records import Message

_LISTED_TOKENS = 256
_LEAST_LOGPROB = -104.0
"""That of the least 32-bit probability. For 0, the server sends the lowest number that there is."""


class LlamaCppPredictor:
    def __init__(self, server: Server, settings: LlamaCppSettings) -> None:
        self._server, self._settings = server, settings

    async def prompt_and_reply(self, messages: list[Message], reply: str) -> tuple[list[int], str]:
        body = {
            "messages": list(map(as_text, messages)),
            "chat_template_kwargs": self._settings.chat_template_kwargs,
        }
        text = (await self._server.ask("apply-template", body))["prompt"]
        tokens = (await self._server.ask("tokenize", {"content": text, "add_special": True}))["tokens"]
        return tokens, reply.removeprefix(open_mark(text.rstrip()[-64:]))

    async def encode(self, text: str) -> list[int]:
        return list((await self._server.ask("tokenize", {"content": text}))["tokens"])

    async def predict(self, prompt: list[int], following: list[int]) -> Any:
        vocabulary = (await self._server.ask("v1/models"))["data"][0]["meta"]["n_vocab"]
        body = {
            "n_predict": 1,
            "n_probs": _LISTED_TOKENS,
            "temperature": 0,
            "mirostat": 0,
            # Half a character would come without probabilities. They are taken before this bias.
            "logit_bias": [[(await self.encode("a"))[-1], 1000]],
            "id_slot": 0,
            "cache_prompt": True,
        }
        found = np.full((len(following) + 1, vocabulary), np.nan, np.float32)
        for place, row in enumerate(found):
            reply = await self._server.ask("completion", body | {"prompt": prompt + following[:place]})
            for token in reply["completion_probabilities"][0]["top_logprobs"]:
                row[token["id"]] = max(token["logprob"], _LEAST_LOGPROB)
        return found
