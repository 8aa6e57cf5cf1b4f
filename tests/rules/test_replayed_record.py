"""A request that its client marked as private has nothing to find in it, so only its reason protects it."""

import json

import pytest

from tests.support.in_process import run_here
from tests.support.rules import chat, sides

MARKED = "What did the zebra's doctor say?"
GOLD = {"answer": "Yes"}


@pytest.mark.parametrize(
    ("dataset", "gold"),
    [
        ({}, {}),
        ({"columns": {"ignore": ["reason"]}}, {}),
        ({"columns": {"question": "sent"}}, GOLD),
        ({"columns": {"ignore": ["reason"]}}, GOLD),
        ({"template": "Be brief. {question}"}, GOLD),
        ({"columns": {"context": []}}, GOLD),
        ({"shots": 2}, GOLD),
    ],
    ids=str,
)
async def test_it_stays_on_the_edge_however_the_record_is_read(workspace, serve, dataset, gold):
    edge, cloud, sections = sides(serve)
    workspace.questions(
        {"at": 1.0, "arrived_at": 1.0, "question": text, "sent": chat(text), "route": "edge", "score": None}
        | {"reason": "private" if text == MARKED else "score", "reply": "Yes.", "finish_reason": "stop"}
        | gold
        for text in (MARKED, "One?", "Two?", "Three?")
    )
    await run_here(workspace.write({"name": "random", "threshold": 0}, dataset, **sections))
    assert len(cloud.bodies) == 3 and "zebra" not in json.dumps(cloud.bodies)
    assert "zebra" in json.dumps(edge.bodies)
