"""Tells each row's format from its content, and reads it with that format's reader."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from console.conversation import Message
from console.datasets.logs import alpaca, batch, bodies, langfuse, litellm, otel, record, sharegpt
from console.datasets.logs.entry import Entry, Skip, Supplement, UnusableError
from console.datasets.logs.fields import Fields
from console.datasets.logs.turns import matched

# What a reader raises when a field holds another kind of value than its format allows.
_WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError, RecursionError)


@dataclass(frozen=True)
class Format:
    name: str
    holds: Callable[[Fields], bool]
    read: Callable[[Fields], Entry | Supplement]
    in_columns: bool = False
    """Its question is in a column of its own, so a file of such rows can also be read as a table."""


BATCH_INPUT = Format("a Batch input file", batch.is_request, batch.read_request)
BATCH_OUTPUT = Format("a Batch output file", batch.is_result, batch.read_result)
RECORD = Format("a gateway's record", record.is_record, record.read, in_columns=True)
ALPACA = Format("an Alpaca file", alpaca.is_alpaca, alpaca.read, in_columns=True)
# The first that holds a row reads it, so those with the most telling fields come first.
_FORMATS = (
    RECORD,
    BATCH_INPUT,
    BATCH_OUTPUT,
    Format("a LiteLLM log", litellm.is_litellm, litellm.read),
    Format("an OpenTelemetry export", otel.is_span, otel.read),
    Format("a Langfuse export", langfuse.is_observation, langfuse.read),
    Format("a Langfuse export of traces", langfuse.is_trace, langfuse.read_trace),
    Format("a log of requests and responses", bodies.is_pair, bodies.read_pair),
    Format("a ShareGPT file", sharegpt.is_sharegpt, sharegpt.read, in_columns=True),
    ALPACA,
    Format("a log of chats", bodies.is_body, bodies.read_body_row, in_columns=True),
)


def format_of(row: Fields) -> Format | None:
    """A table of questions is no export, even if it has a column such as `call_type` or `span_id`."""
    is_table = has_question_column(row)
    try:
        return next((one for one in _FORMATS if (one.in_columns or not is_table) and one.holds(row)), None)
    except _WRONG_SHAPE:
        return None


def has_question_column(row: Fields) -> bool:
    return isinstance(row.nested("question", "query", "prompt", "problem"), str)


def read_row(row: Fields, known: Format | None) -> Entry | Supplement:
    """Raises `UnusableError`."""
    if known is None:
        raise UnusableError(Skip.UNKNOWN)
    with wrong_shape_is_malformed():
        return known.read(row)


@contextmanager
def wrong_shape_is_malformed() -> Iterator[None]:
    try:
        yield
    except _WRONG_SHAPE as error:
        raise UnusableError(Skip.MALFORMED) from error


def whole_chat(entry: Entry, earlier: list[Message] | None = None) -> list[Message]:
    """The messages to send, after the `earlier` ones that the provider kept. Raises `UnusableError`."""
    system = [{"role": "system", "content": entry.instructions}] if entry.instructions else []
    turns = [*(earlier or ()), *entry.messages]
    turns = turns if turns[:1] == system else system + turns
    if not next((turn["content"].strip() for turn in reversed(turns) if turn["role"] == "user"), None):
        raise UnusableError(Skip.NO_QUESTION)
    if turns[-1]["role"] == "assistant" and "tool_calls" not in turns[-1]:
        raise UnusableError(Skip.PREFILLED)
    return matched(turns)
