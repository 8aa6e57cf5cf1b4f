"""OpenAI's Batch files, and Anthropic's. A request and its result are in two rows, joined by `custom_id`."""

from console.datasets.logs.bodies import check_endpoint, read_body
from console.datasets.logs.entry import Entry, Skip, Supplement, UnusableError
from console.datasets.logs.fields import Fields, fields_of
from console.datasets.logs.replies import check_succeeded, reference, reply_turn


def is_request(row: Fields) -> bool:
    return "custom_id" in row and bool(row.part("body", "params"))


def is_result(row: Fields) -> bool:
    is_alone = row.get("request", "messages", "input") is None
    return "custom_id" in row and is_alone and bool(row.part("response", "result", "error"))


def link_of(row: Fields) -> str:
    return f"custom_id {row.name('custom_id')}"


def read_request(row: Fields) -> Entry | Supplement:
    check_endpoint(row.get("url"))
    entry = read_body(row.part("body", "params"))
    entry.id = row.name("custom_id")
    if not is_result(row):
        entry.link = link_of(row)
    elif (result := read_result(row)).problem:
        raise UnusableError(result.problem)
    else:
        entry.reply, entry.asked_at = result.reply, result.asked_at
    return entry


def read_result(row: Fields) -> Supplement:
    envelope = row.part("response", "result")
    try:
        check_succeeded(row)
        check_succeeded(envelope)
        if not (body := envelope.nested("body", "message")):
            raise UnusableError(Skip.FAILED)
        reply = reference(reply_turn(body), body)
    except UnusableError as error:
        return Supplement(link_of(row), problem=error.reason)
    return Supplement(link_of(row), reply, asked_at=fields_of(body).time("created", "created_at"))
