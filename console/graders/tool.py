"""The `tool` grader: the right functions with the right arguments, in any order, or rightly no call."""

import re

from console.conversation import ToolCall
from console.graders.calls import Call, flaw_in_call, gold_calls, offered, parsed_calls
from console.graders.differences import NO_SCHEMA, Schema, difference
from console.graders.expected import UNSOUND_REFERENCE, Expected, Grade
from console.graders.final import outside_thinking
from console.records import Reference
from console.text import counted, one_line

# How models open a call. Left in the text, it is a call that the backend could not read.
_CALL_IN_TEXT = re.compile(r"<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>|<function=")


def grade_calls(expected: Expected, reply: str, calls: tuple[ToolCall, ...], cut_off: bool) -> Grade:
    schemas = offered(expected.form)
    if expected.reference is None:
        answers = [gold_calls(gold) for gold in expected.golds]
    elif (referred := _of_reference(expected.reference, schemas)) is not None:
        answers = [referred]
    else:
        return UNSOUND_REFERENCE
    made = _made(reply, calls)
    if made is None:
        return Grade("truncated" if cut_off else "unparsed")
    left_over = [_unmatched(made, wanted, schemas) for wanted in answers]
    if ([], []) in left_over and (made or not cut_off):
        return Grade("correct", one_line("; ".join(map(str, calls))) or "no call")
    if cut_off and not all(extra for extra, _ in left_over):
        return Grade("truncated")
    return Grade("wrong", one_line(_fault(*left_over[0], len(made), schemas)))


def _made(reply: str, calls: tuple[ToolCall, ...]) -> list[Call] | None:
    try:
        return None if _CALL_IN_TEXT.search(outside_thinking(reply.strip())) else parsed_calls(calls)
    except ValueError:
        return None


def _of_reference(reference: Reference, schemas: dict[str, Schema]) -> list[Call] | None:
    """None if it may have had more to call, or if no reply could rightly make its calls."""
    made = None if reference.finish_reason == "length" else _made(reference.text, reference.tool_calls)
    return made if made is not None and not any(flaw_in_call(call, schemas) for call in made) else None


def _differs(made: Call, wanted: Call, schemas: dict[str, Schema]) -> str | None:
    if made.name != wanted.name:
        return f"calls {made.name}, not {wanted.name}"
    return difference(made.arguments, wanted.arguments, made.name, schemas.get(made.name, NO_SCHEMA))


def _unmatched(
    made: list[Call], wanted: list[Call], schemas: dict[str, Schema]
) -> tuple[list[Call], list[Call]]:
    """The calls of each list that are left over once as many as possible are paired.

    A call may fit several wanted ones, so taking the first that fits could leave a later call without its own.
    scipy has this matching too, but it takes longer to import than a whole dataset takes to grade.
    """
    fits = [[n for n, call in enumerate(made) if not _differs(call, one, schemas)] for one in wanted]
    partners: dict[int, int] = {}

    def pair(seeker: int, tried: set[int]) -> bool:
        for candidate in fits[seeker]:
            if candidate not in tried:
                tried.add(candidate)
                if candidate not in partners or pair(partners[candidate], tried):
                    partners[candidate] = seeker
                    return True
        return False

    missing = [one for n, one in enumerate(wanted) if not pair(n, set())]
    return [call for n, call in enumerate(made) if n not in partners], missing


def _fault(extra: list[Call], missing: list[Call], count: int, schemas: dict[str, Schema]) -> str:
    if not extra:
        return f"{counted(count, 'call') if count else 'no call'}, and a call of {missing[0].name} is missing"
    if not missing:
        return f"a call of {extra[0].name} is not expected"
    namesakes = [(call, one) for call in extra for one in missing if call.name == one.name]
    return _differs(*(namesakes or [(extra[0], missing[0])])[0], schemas) or ""
