"""The gateway's own `serve.record`, as this release and earlier ones write it."""

import math
from array import array
from dataclasses import replace
from typing import Any

from console.conversation import calls_of
from console.datasets.logs.bodies import is_chat, read_body
from console.datasets.logs.entry import Entry
from console.datasets.logs.fields import Fields
from console.datasets.logs.replies import finish_reason, read_usage, reply_turn, with_facts
from console.records import SIDES, Reference
from console.text import encodable


def is_record(row: Fields) -> bool:
    return is_chat(row.nested("sent"))


def is_pair(row: Fields) -> bool:
    """Whether a line holds a reply of each side."""
    routes = row.get("route"), row.part("shadow").get("route")
    return routes in (SIDES, SIDES[::-1])


def was_private(row: Fields) -> bool:
    return row.name("reason") == "private"


def read(row: Fields) -> Entry:
    sent, question = row.nested("sent"), encodable(str(row.get("question") or ""))
    if "arrived_at" not in row and len(sent) == 1 and isinstance(sent[0].get("content"), str) and question:
        # Release 0.1.0 asked such a row's `question`, and the answers that it cached have that key.
        sent = [sent[0] | {"content": question}]
    entry = read_body(row | {"messages": sent}, _said(row))
    entry.question, entry.session = question or None, row.name("session")
    entry.asked_at, entry.private = row.time("arrived_at", "at"), was_private(row)
    entry.reply = with_facts(
        entry.reply,
        latency_s=row.number("latency_s"),
        ttft_s=row.number("ttft_s"),
        side=row.get("route") if row.get("route") in SIDES else None,
    )
    if row.get("route") in SIDES and row.get("reason") in ("score", "session"):
        entry.chosen_side = row.get("route")
    if is_pair(row):
        entry.pair = _pair(row)
        entry.reply = entry.pair[1]
    return entry


def _said(part: Fields) -> dict[str, Any]:
    said = {name: part.nested(name) for name in ("tool_calls", "finish_reason", "usage")}
    return said | {"content": str(part.get("reply") or "")}


def _pair(row: Fields) -> tuple[Reference, Reference]:
    served, shadow = _reply(row), _reply(row.part("shadow"))
    # The line's own times take in the queue, the router and a discarded answer, which a run adds for itself.
    if (latency_s := row.number("side_latency_s")) is not None:
        served = replace(served, latency_s=latency_s, ttft_s=row.number("side_ttft_s"))
    return (served, shadow) if served.side == "edge" else (shadow, served)


def _reply(part: Fields) -> Reference:
    """An empty one counts too, since a sample without a side's empty replies would flatter that side."""
    turn = reply_turn(_said(part)) or {"content": ""}
    return Reference(
        turn["content"] or "",
        calls_of(turn),
        finish_reason(part.get("finish_reason")),
        part.name("model"),
        read_usage(part.part("usage")),
        part.number("latency_s"),
        part.number("ttft_s"),
        part.get("route"),
        _logprobs(part.nested("logprobs")),
        part.name("quantization"),
    )


def _logprobs(logged: Any) -> tuple[float, ...] | None:
    """Rounded as the store rounds them, so that the plan and the run give a reply the same score."""
    if not isinstance(logged, list) or not all(isinstance(one, int | float) for one in logged):
        return None
    rounded = tuple(array("f", logged))
    return rounded if all(map(math.isfinite, rounded)) else None
