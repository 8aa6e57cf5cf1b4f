"""Finds the billed tokens in a reply's `usage`, wherever its provider puts them."""

from dataclasses import dataclass
from typing import Any

# The names have no underscores or capitals, and count at the top of `usage` or in any of its details.
_PROMPT = ("prompttokens", "inputtokens", "prompttokencount")
_COMPLETION = ("completiontokens", "outputtokens", "candidatestokencount")
_TOTAL = ("totaltokens", "totaltokencount")
_REASONING = ("reasoningtokens", "thinkingtokens", "thoughtstokens", "thoughtstokencount")
_CACHE_READ = ("cachereadinputtokens", "cachereadtokens")
_CACHE_WRITTEN = ("cachecreationinputtokens", "cachewriteinputtokens", "cachewritetokens")
_CACHED = (
    *("cachedtokens", "numcachedtokens", "cachedprompttokens", "cachedinputtokens"),
    *("promptcachehittokens", "cachedcontenttokencount", *_CACHE_READ),
)
_MOST_BYTES_PER_TOKEN = 10
# A reseller may count reasoning with a tokenizer of its own, and so report a little more than the whole reply.
_RECOUNT_MARGIN = 1.25


@dataclass(frozen=True)
class Billed:
    prompt: int
    output: int
    cached: int | None
    """They are among `prompt`."""
    reasoning: int
    """They are among `output`."""


def billed_tokens(usage: Any, text_bytes: int) -> Billed | None:
    """`text_bytes` is the size of the reply without its reasoning. None if the counts are missing."""
    counts = _counts_in(usage)

    def count(names: tuple[str, ...]) -> int | None:
        # A provider may leave a 0 in the usual place, and the true count in its own.
        return max((counts[name] for name in names if name in counts), default=None)

    prompt, completion, total, cached = map(count, (_PROMPT, _COMPLETION, _TOTAL, _CACHED))
    if prompt is None or (completion is None and not total):
        return None
    completion, reasoning = completion or 0, count(_REASONING) or 0
    in_cache = (cached or 0) + (count(_CACHE_WRITTEN) or 0)
    unexplained = (total or 0) - prompt - completion
    # Anthropic's `input_tokens` leaves out the cache, and some resellers keep that under OpenAI's names.
    as_anthropic = "prompttokens" not in counts and count(_CACHE_READ) is not None and not total
    only_in_total = in_cache != reasoning and unexplained in (in_cache, in_cache + reasoning)
    if as_anthropic or only_in_total or (cached or 0) > prompt:
        prompt, unexplained = prompt + in_cache, unexplained - in_cache
    if unexplained > 0:
        return Billed(prompt, completion + unexplained, cached, max(reasoning, unexplained))
    if total:
        is_apart = reasoning > completion * _RECOUNT_MARGIN
    else:  # If it were inside, too few tokens would be left for the text.
        is_apart = (completion - reasoning) * _MOST_BYTES_PER_TOKEN < text_bytes
    output = completion + reasoning if is_apart else completion
    return Billed(prompt, output, cached, min(reasoning, output))


def _counts_in(usage: Any) -> dict[str, int]:
    groups = [usage, *usage.values()] if isinstance(usage, dict) else []
    counts: dict[str, int] = {}
    for group in groups:
        for name in group if isinstance(group, dict) else ():
            if (value := count_in(group, name)) is not None:
                plain = name.replace("_", "").lower()
                counts[plain] = counts.get(plain) or value
    return counts


def count_in(counts: Any, name: str) -> int | None:
    value = counts.get(name) if isinstance(counts, dict) else None
    is_count = isinstance(value, int | float) and 0 <= value < 2**31
    return int(value) if value is not None and is_count else None
