"""Signs in an API's token counts that it did not do as it was asked, though it said 200."""

from collections.abc import Iterator

from console.config.sides import SideSettings
from console.records import Answer, Question

# No tokenizer makes fewer tokens than this of each word, or leaves a token this many characters on average.
_TOKENS_PER_WORD = 0.6
_CHARS_PER_TOKEN = 6
_SHORTEST_CUT = 256


def suspicions(settings: SideSettings, question: Question, answer: Answer) -> Iterator[tuple[str, str]]:
    """Each with its kind, so that it is told once."""
    usage = answer.usage
    if usage.estimated or answer.conditions.imported or answer.conditions.device:
        return
    if usage.completion_tokens > settings.max_tokens + 1:
        yield (
            "limit",
            (
                f"the server ignored max_tokens: {question.id} got {usage.completion_tokens:,} tokens, and "
                f"the limit is {settings.max_tokens:,}. No cost ceiling holds for it."
            ),
        )
    length = len(question.before) + len(question.text) + len(question.after)
    if _SHORTEST_CUT <= usage.prompt_tokens < length / _CHARS_PER_TOKEN:
        words = len(question.messages[-1]["content"].split())
        if usage.prompt_tokens < words * _TOKENS_PER_WORD or usage.prompt_tokens < length / (
            2 * _CHARS_PER_TOKEN
        ):
            yield (
                "cut",
                (
                    f"PROMPTS WERE PROBABLY CUT: {question.id} has {words:,} words, and the server counted "
                    f"{usage.prompt_tokens:,} tokens. Raise its context length, and then add --remeasure."
                ),
            )
