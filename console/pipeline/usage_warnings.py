"""Signs in an API's token counts that it did not do as it was asked, though it said 200."""

from collections.abc import Iterator

from console.config.sides import SideSettings
from console.records import Answer, Question

# No tokenizer makes fewer tokens than this of each word, or leaves a token this many characters on average.
_TOKENS_PER_WORD = 0.6
_CHARS_PER_TOKEN = 6
_SHORTEST_CUT = 256


def usage_warnings(settings: SideSettings, question: Question, answer: Answer) -> Iterator[tuple[str, str]]:
    """Each comes with its kind, so that the operator is warned of a kind only once."""
    usage = answer.usage
    if usage.estimated or answer.conditions.imported or answer.conditions.device:
        return
    if usage.completion_tokens > settings.max_tokens + 1:
        counts = f"used {usage.completion_tokens:,} output tokens, and the limit is {settings.max_tokens:,}"
        cause = "Either the server ignored max_tokens, or the model's reasoning is billed outside that limit."
        yield (
            "limit",
            f"{question.id} {counts}. {cause} Costs count them all, but the plan's ceiling does not.",
        )
    expected = (len(question.before) + len(question.text) + len(question.after)) / _CHARS_PER_TOKEN
    if _SHORTEST_CUT <= usage.prompt_tokens < expected:
        words = len((question.before + question.text + question.after).split())
        if usage.prompt_tokens < max(words * _TOKENS_PER_WORD, expected / 2):
            counts = f"has {words:,} words, and the server counted {usage.prompt_tokens:,} tokens"
            advice = "Raise its context length, and then add --remeasure."
            yield "cut", f"PROMPTS WERE PROBABLY CUT: {question.id} {counts}. {advice}"
