"""Tells what a server means. Providers share no codes for their errors and endings, but they do share words."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from console.records import FinishReason

_LONGEST_PART = 2000
_DEEPEST_PART = 8
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[_\-\s]+")
# The fields in which a server speaks for itself. Others may repeat the request, which can say anything.
_OWN_FIELD = re.compile(
    r"error|message|msg|detail|code|type|status|reason|raw|metadata|violation|quota|title"
)
_REPEATED_REQUEST = re.compile(r"""["'](input|role|content)\\?["']:|input_value=""")


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


BLOCKED = _any_of(
    r"content (filter|polic|moderat|manage|safety|security|block|violat|review|inspect|(\w+ )?risk)",
    r"(inappropriate|unsuitable|unsafe|(?<!case )sensitive|harmful|prohibited|offensive|objectionable|disallowed)"
    r" (\w+ ){0,2}(content(?! type)|words?|information|material|language|topic|prompt|input|output)",
    r"(content|prompt|input|output|response|text) (\w+ ){0,3}(blocked|filtered|unsafe|sensitive|inappropriate)",
    r"(usage|safety|acceptable use|community) (polic|guideline)|safety (system|filter|check|reason|violat)",
    r"(blocked|rejected|refused|filtered).{0,40}safety|violat.{0,40}(polic|guideline|terms)|policy violation",
    r"flagged|moderation|guardrail|censor|jailbreak|recitation|data inspection|responsible ai|high risk",
    r"敏感|违规|不合规|不安全|内容安全|审核",
)
NOT_ABOUT_CONTENT = _any_of(
    r"unavailable|timed out|timeout|overloaded|try again later",
    r"(account|key|access|organi[sz]ation|project).{0,40}(suspend|terminat|deactivat|disabled|banned|flagged)",
    r"organi[sz]ation polic|\b(region|country)\b",
    r"(unknown|unsupported|unrecognized|unexpected) (\w+ )?(parameter|field|argument|name)|extra (inputs|forb)",
)
"""The filter itself is down, the whole account is barred, or a field such as `moderation` is refused."""
FILTER_FAILED = _any_of(r"(filter|moderation|guardrail)s? (service|error|failed)|failed to|connect")
"""With a status of 500 or above, these words mean that the content was not judged at all."""

NO_CREDIT = _any_of(
    r"insufficient (\w+ )?(quota|credit|balance|fund)",
    r"(out of|no|not enough|used all)( \w+)? (credit|fund|balance)",
    r"(credit|balance|fund)s?\b.{0,30}(too low|insufficient|exhausted|depleted|not enough|run out|used up)",
    r"billing (hard limit|(\w+ ){0,2}(not active|not enabled|disabled))|arrear|overdue|payment required",
    r"(spend|spending) (limit|cap)|budget (has been )?exceeded|余额不足|欠费|额度不足",
)
LONG_QUOTA = _any_of(
    r"per (day|week|month)|(daily|weekly|monthly) (\w+ ){0,2}(limit|quota)|calls / month",
    r"usage limit|exceeded (your )?current quota|quota (is |has been )?(exhausted|used up)",
)
"""An allowance that will not come back while a run waits."""
SHORT_QUOTA = _any_of(r"per (min|sec)|\b[rt]pm\b|resource exhausted")

TOO_LONG = _any_of(
    r"context (length|size|window|limit)|(prompt|input) is too long|request too large|reduce the length"
)
TOO_MANY_TOKENS = _any_of(
    r"max(imum)? (allowed )?(model|sequence|seq|prompt|input) (len|tokens)|(model'?s?|input) token limit",
    r"\b(prompt|inputs?|messages?|conversation|context|entity|payload)( \w+){0,2} too (long|large|big)",
    r"\b(prompt|inputs?|messages?) (tokens?|length|size).{0,80}(exceed|over|greater|longer|(must|should) be)",
    r"\b(prompt|inputs?|messages?) (\([^)]*\) )?(exceed|is longer|must have less than)",
    r"too many (input |prompt )?tokens|tokens? limit (exceeded|reached)|more than max tokens|超长|长度超",
)
"""A prompt that is too long, unless the status says that the tokens are counted against a rate."""

BAD_KEY = _any_of(r"invalid api key|api key (not valid|invalid|expired)|incorrect api key")

Ending = FinishReason | Literal["fault"]
# The first that fits decides, so that ERROR_TOXIC is a block and MALFORMED_FUNCTION_CALL a fault.
_ENDINGS: dict[Ending, re.Pattern[str]] = {
    "content_filter": _any_of(
        r"filter|safe|recitation|prohibit|block|blacklist|spii|sensitive|guardrail|refus|toxic|moderat|censor",
        r"policy|violat|flagged|copyright|armor|^language$",
    ),
    "length": _any_of(r"length|max.*tokens?|(?<!rate )limit|context|truncat|incomplete|repetition|pause"),
    "fault": _any_of(
        r"error|fail|abort|cancel|interrupt|insufficient|overload|time ?out|rate limit",
        r"malformed|unexpected|other|unspecified|unknown",
    ),
    "stop": _any_of(r"stop|\b(eos|eot|eog|end)|complete|finish|done|normal|success|tool|function"),
}
_STILL_GOING = ("null", "none", "not finished")


def plain_words(text: str) -> str:
    """`content_filter`, `contentFilter` and `Content filter` all become `content filter`."""
    return _WORD_BREAK.sub(" ", text[:_LONGEST_PART].replace("`", "")).lower()


def words_of(error: Any) -> str:
    """What an error's body says, with a line for each of its codes and messages."""
    return "\n".join(plain_words(part) for part in _own_parts(error, _DEEPEST_PART))


def _own_parts(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield _REPEATED_REQUEST.split(value[:_LONGEST_PART], maxsplit=1)[0]
    elif isinstance(value, dict) and depth:
        yield from _own_parts(
            [part for name, part in value.items() if _OWN_FIELD.search(name.lower())], depth
        )
    elif isinstance(value, list) and depth:
        for part in value[:20]:
            yield from _own_parts(part, depth - 1)


def is_ending(finish_reason: Any) -> bool:
    """Some servers fill the field in every chunk."""
    return bool(finish_reason) and plain_words(str(finish_reason)) not in _STILL_GOING


def ending_of(finish_reason: Any) -> Ending | None:
    """None if its words are not known."""
    words = plain_words(str(finish_reason)).removeprefix("finish reason ")
    return next((ending for ending, pattern in _ENDINGS.items() if pattern.search(words)), None)
