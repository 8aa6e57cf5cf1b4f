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
        counts = f"got {usage.completion_tokens:,} tokens, and the limit is {settings.max_tokens:,}"
        yield "limit", f"the server ignored max_tokens: {question.id} {counts}. No cost ceiling holds for it."
    expected = (len(question.before) + len(question.text) + len(question.after)) / _CHARS_PER_TOKEN
    if _SHORTEST_CUT <= usage.prompt_tokens < expected:
        words = len(question.messages[-1]["content"].split())
        if usage.prompt_tokens < max(words * _TOKENS_PER_WORD, expected / 2):
            counts = f"has {words:,} words, and the server counted {usage.prompt_tokens:,} tokens"
            advice = "Raise its context length, and then add --remeasure."
            yield "cut", f"PROMPTS WERE PROBABLY CUT: {question.id} {counts}. {advice}"
