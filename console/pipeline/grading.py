"""Grades the answers to one question: by a grader's rules, or by asking the judge in both orders."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from console.errors import RequestError
from console.graders.expected import Expected, Grade, plain_grade
from console.graders.judge import judge_questions, judgment_of
from console.graders.process import GradingProcess
from console.graders.references import equals_reference
from console.judgments import Judgment
from console.pipeline.side import CachedSide, Reply
from console.records import Answer, Question, Reference, Side

_PREDICTIONS = {"reply": "better", "tie": "as good", "reference": "worse", None: "no verdict"}


@dataclass(slots=True)
class QuestionGrades:
    """Each side's answer is graded once."""

    question: Question
    expected: Expected
    reference: Reference | None
    process: GradingProcess | None
    """Without it, replies are graded on the event loop, with no time limit."""
    judge: CachedSide | None
    withheld: Callable[[Question, str, str], bool]
    """Whether the judge must not see this question with a reply and its reference."""
    found: dict[Side, Grade] = field(default_factory=dict)
    judgments: dict[Side, Judgment] = field(default_factory=dict)
    verdicts: dict[Side, list[Reply]] = field(default_factory=dict)
    """The judge's answers: with the side's reply as A, and with it as B."""

    @property
    def right(self) -> dict[Side, bool]:
        return {side: one.status == "correct" for side, one in self.found.items() if one.status != "ungraded"}

    async def add(self, side: Side, answer: Answer | Reference, may_ask: bool = True) -> None:
        """Without `may_ask`, an answer that needs a verdict which is not cached stays without a grade."""
        if side not in self.found and (grade := await self._grade(side, answer, may_ask)):
            self.found[side] = grade

    async def _grade(self, side: Side, answer: Answer | Reference, may_ask: bool) -> Grade | None:
        if self.expected.grader == "judge":
            return await self._by_judge(side, answer, may_ask)
        reason = answer.finish_reason or "stop"
        if plain := plain_grade(self.expected, answer.text, reason, answer.tool_calls):
            return plain
        if self.process:
            return await self.process.grade(self.expected, answer)
        from console.graders.grade import grade_reply

        return grade_reply(self.expected, answer.text, reason, tool_calls=answer.tool_calls)

    async def _by_judge(self, side: Side, answer: Answer | Reference, may_ask: bool) -> Grade | None:
        assert self.judge and self.reference
        if self.reference.finish_reason == "content_filter":
            return Grade("ungraded")
        if answer.finish_reason == "content_filter":
            return Grade("blocked")
        reply, reference = answer.shown, self.reference.shown
        if equals_reference(reply, reference):
            return Grade("correct", "the same")
        if self.withheld(self.question, reply, reference):
            return Grade("ungraded", "private")
        orders = judge_questions(self.question, reply, reference)
        if not may_ask and not all(map(self.judge.cached, orders)):
            return None
        verdicts = self.verdicts[side] = await _ask_in_both_orders(self.judge, orders)
        judgment = judgment_of(reply, reference, *(one.stored.answer.text for one in verdicts))
        self.judgments[side] = judgment
        prediction = "flipped" if judgment.flipped else _PREDICTIONS[judgment.winner]
        return Grade(
            "ungraded" if judgment.unreadable else "correct" if judgment.passed else "wrong", prediction
        )


async def _ask_in_both_orders(judge: CachedSide, orders: tuple[Question, Question]) -> list[Reply]:
    """A failure in one order does not cancel the other, which is being paid for."""
    results = await asyncio.gather(*map(judge.ask, orders), return_exceptions=True)
    failures = [one for one in results if isinstance(one, BaseException)]
    # A fault that ends the run comes before one that is this question's alone.
    for failure in sorted(failures, key=lambda one: isinstance(one, RequestError)):
        if isinstance(failure, RequestError):
            raise RequestError(f"judge: {failure}") from failure
        raise failure
    return [one for one in results if isinstance(one, Reply)]
