"""Appends to the file in `serve.record`. It is read as a dataset, so a line is written whole or not at all."""

import json
import mmap
import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from console.errors import InputError
from console.events import Emit, Warned
from console.gateway.chat import Chat
from console.gateway.completion import ChatCompletion
from console.keys import text_key

if TYPE_CHECKING:
    from console.privacy.detector import Detector

_LINE_START = b'{"at":'
_FORM = ("tools", "tool_choice", "parallel_tool_calls", "response_format")
_SAMPLING = (
    *("temperature", "top_p", "top_k", "min_p", "max_tokens", "max_completion_tokens", "stop", "seed"),
    *("frequency_penalty", "presence_penalty", "repetition_penalty", "logit_bias", "reasoning_effort"),
)
_TEXTS = ("question", "sent", *_FORM, "sampling", "reply", "tool_calls")
# Without it, a phone number could be found from its digest by trying them all.
_SESSION_SALT = secrets.token_hex(16)


def request_fields(chat: Chat) -> dict[str, Any]:
    """What the client sent that shapes a reply. Labels such as `user` are not kept."""
    given = chat.model_dump(include={*_FORM, *_SAMPLING}, exclude_none=True)
    form = {name: given[name] for name in _FORM if name in given}
    sampling = {name: given[name] for name in _SAMPLING if name in given}
    return {"sent": chat.as_sent, **form, "sampling": sampling}


def reply_fields(completion: ChatCompletion) -> dict[str, Any]:
    """As the client got them, and so without any key that a server let slip."""
    whole = completion.whole()
    choice = whole["choices"][0]
    return {
        "model": whole["model"],
        "reply": completion.text,
        "tool_calls": choice["message"].get("tool_calls", []),
        "finish_reason": choice["finish_reason"],
        "usage": whole["usage"],
    }


async def without_private_text(line: dict[str, Any], detector: "Detector | None") -> dict[str, Any]:
    if detector is None:
        return line
    texts = await detector.mask({name: value for name, value in line.items() if name in _TEXTS})
    if line["session"] and await detector.holds_private(line["session"]):
        # One mark for all such names would join their conversations.
        texts["session"] = text_key(_SESSION_SALT + line["session"])[:16]
    return line | texts


class Recorder:
    def __init__(self, file: str, emit: Emit) -> None:
        self._path, self._emit, self._failing = Path(file), emit, False
        try:
            self._path.touch(mode=0o600)
            self._file = self._path.open("ab", buffering=0)
            self._end_last_line()
        except OSError as error:
            raise InputError(f"serve.record: {file} cannot be written: {error.strerror}.") from error

    def _end_last_line(self) -> None:
        """A gateway that was killed may have left half a line. Any other text is kept."""
        if not self._path.stat().st_size:
            return
        with self._path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            start = data.rfind(b"\n") + 1
            last = data[start:]
        if last.startswith(_LINE_START) and not _is_json(last):
            self._file.truncate(start)
        elif last:
            self._file.write(b"\n")

    def add(self, line: dict[str, Any]) -> None:
        data, written = (json.dumps(line) + "\n").encode(), 0
        try:
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError as error:
            with suppress(OSError):
                self._file.truncate(os.fstat(self._file.fileno()).st_size - written)
            if not self._failing:
                cause = f"{self._path} cannot be written: {error.strerror}"
                self._emit(Warned(f"serve.record: {cause}. Requests go unrecorded until it can."))
        self._failing = written < len(data)

    def reopen(self) -> None:
        """Goes on in a new file if this one has been moved, as logrotate does."""
        try:
            fresh = Recorder(str(self._path), self._emit)
        except InputError as error:
            self._emit(Warned(f"{error} The record goes on in the file that was open."))
        else:
            self._file.close()
            self._file = fresh._file

    def close(self) -> None:
        self._file.close()


def _is_json(text: bytes) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
