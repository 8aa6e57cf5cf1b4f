"""The `json` grader: valid against the request's schema, and equal to the gold answer or the reference."""

from typing import Any

from console.graders.choosing import schema_of
from console.graders.differences import difference, shown
from console.graders.expected import UNSOUND_REFERENCE, Expected, Grade
from console.graders.json_text import find_json, parse_json
from console.text import one_line


def grade_json(expected: Expected, reply: str, cut_off: bool) -> Grade:
    schema = schema_of(expected.form)
    try:
        answers = _answers(expected, schema)
    except ValueError:
        return UNSOUND_REFERENCE
    try:
        said = find_json(reply, cut_off)
    except ValueError:
        return Grade("truncated" if cut_off else "unparsed")
    if broken := _broken_rule(said, schema):
        return Grade("wrong", one_line(broken))
    if not answers:
        return Grade("correct", "valid, and compared with nothing")
    differences = [difference(said, wanted) for wanted in answers]
    if differences[0] and all(differences):
        return Grade("wrong", one_line(differences[0]))
    return Grade("correct", shown(said, 200))


def _answers(expected: Expected, schema: Any) -> list[Any]:
    """Raises ValueError if the reference is itself no right reply."""
    if expected.reference is None:
        return [parse_json(gold) for gold in expected.golds]
    wanted = find_json(expected.reference.text, expected.reference.finish_reason == "length")
    if broken := _broken_rule(wanted, schema):
        raise ValueError(broken)
    return [wanted]


def _broken_rule(value: Any, schema: Any) -> str | None:
    if schema is None:
        return None
    from console.graders.schemas import broken_rule, flaw_in

    # A dataset with such a schema is refused when it loads. Here it spoils a reference, which leaves it ungraded.
    return flaw_in(schema) or broken_rule(value, schema)
