"""The gateway's own `serve.record`, as this release and earlier ones write it."""

from console.datasets.logs.bodies import is_chat, read_body
from console.datasets.logs.entry import Entry
from console.datasets.logs.fields import Fields
from console.datasets.logs.replies import with_facts
from console.records import SIDES
from console.text import encodable


def is_record(row: Fields) -> bool:
    return is_chat(row.nested("sent"))


def read(row: Fields) -> Entry:
    sent, question = row.nested("sent"), encodable(str(row.get("question") or ""))
    if "arrived_at" not in row and len(sent) == 1 and isinstance(sent[0].get("content"), str) and question:
        # Release 0.1.0 asked such a row's `question`, and the answers that it cached have that key.
        sent = [sent[0] | {"content": question}]
    said = {name: row.nested(name) for name in ("tool_calls", "finish_reason", "usage")}
    entry = read_body(row | {"messages": sent}, said | {"content": str(row.get("reply") or "")})
    entry.question, entry.session = question or None, row.name("session")
    entry.asked_at, entry.private = row.time("arrived_at", "at"), row.get("reason") == "private"
    entry.reply = with_facts(
        entry.reply,
        latency_s=row.number("latency_s"),
        ttft_s=row.number("ttft_s"),
        side=row.get("route") if row.get("route") in SIDES else None,
    )
    return entry
