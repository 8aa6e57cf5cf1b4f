"""Finds the part of a reply that holds its final answer. Every grader then reads that part alone."""

import re
from typing import NamedTuple

from console.graders.wording import ANSWER_MARKER, NEXT_QUESTION

_THOUGHT = r"(?:\w{1,12}:)?(?:think|thinking|thoughts?|reason|reasoning|reflection|scratchpad|analysis|思考)"
_OPENS = (
    rf"[<◁]\|?(?:begin_of_|start_)?{_THOUGHT}\|?[>▷]|\[(?:think|thinking|thought)\]",
    r"<unused94>|\A#{1,3} Thinking\n|\A```think(?:ing)?\n",
    r"<\|channel\|?>(?:analysis|thought)|<\|inner_prefix\|>|<details type=.reasoning.",
    # gpt-oss, from a server that drops its special tokens; then Granite, Apriel and Ollama's terminal.
    r"\A(?:(?-i:analysis(?=[A-Z]))|Here is my thought process:|Here are my reasoning steps:|Thinking\.\.\.\n)",
)
_CLOSES = (
    r"<unused95>|\n#{1,3} Final (?:Response|Answer)\n|\n```",
    rf"[<\[◁](?:\|?/|\|?end_(?:of_)?){_THOUGHT}\|?[>\]▷]",
    r"<\|channel\|>final|<channel\|>|<\|inner_suffix\|>|</details>",
    r"assistantfinal|Here is my response:|\[BEGIN FINAL RESPONSE\]|\.\.\.done thinking\.",
)
_THINKING_MARK = re.compile(f"(?P<opens>{'|'.join(_OPENS)})|{'|'.join(_CLOSES)}", re.IGNORECASE)
_SPECIAL_TOKEN = re.compile(r"<[|｜][^<>\s]{1,40}[|｜]>|</s>|<end_of_turn>|\[END FINAL RESPONSE\]")

# A few-shot prompt invites a model to go on and invent the next question.
_RUN_ON = re.compile(rf"\n[ \t*#]{{0,12}}(?:{NEXT_QUESTION})(?: ?\d{{1,4}})?\*{{0,2}} ?:[*\s]{{0,12}}")

# The names that models give to an answer, as a tag or as a field. The first kind is the surer.
_ANSWER = (
    r"(?:final|correct|my)?[ _-]?(?:answer|ans)(?:[ _-]?(?:letter|choice|key))?"
    r"|答案|antwort|réponse|respuesta"
)
_RESULT = (
    r"(?:final|correct|selected|predicted)?[ _-]?(?:result|choice|option|letter|label|prediction|verdict"
    r"|sentiment|intent|category|class|classification|value|solution|output|response)|final|box"
)
_ASIDE = re.compile(
    r"reason|expla|confiden|thought|think|step|rational|justif|score|prob|note|unit", re.IGNORECASE
)
_STATUSES = {(name, value) for name in ("result", "status") for value in ("success", "ok")}
_NAMES = [re.compile(names, re.IGNORECASE) for names in (_ANSWER, _RESULT)]
_TAGS = [
    re.compile(rf"(?:<|\[|<\|begin_of_)({names})\|?[>\]]", re.IGNORECASE) for names in (_ANSWER, _RESULT)
]
_FIELD = re.compile(
    r"""[{,]\s{0,40}["']([^"'\n]{1,40})["']\s{0,4}:\s{0,4}"""
    r"""(?:"((?:[^"\\]|\\.)*+)"|'((?:[^'\\]|\\.)*+)'|\[([^\[\]{}]*+)\]|([-+.\w/]++)(?=\s{0,40}[,}]))"""
)
# Not json.loads: models leave LaTeX's backslashes single, and it would read \frac as a form feed and "rac".
_ESCAPE = re.compile(r"""\\(?:u([0-9a-fA-F]{4})|(["'\\/])|n(?!eq?\b))""")

# Full-width letters, digits and brackets. Chinese and Japanese commas and sentence ends stay what they are.
_HALF_WIDTH = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F) if chr(wide) not in "！？，；｜"}
_HALF_WIDTH[0x3000] = ord(" ")


class FinalPart(NamedTuple):
    text: str
    cut_off: bool
    """The token limit ended this very part."""


def final_part(reply: str, cut_off: bool, question: str, unwrap: bool = True) -> FinalPart:
    """The reply without its thinking, an invented next question, or the JSON or tags around its answer."""
    part = _before_next_question(FinalPart(outside_thinking(_tidied(reply)), cut_off), question)
    if unwrap:
        part = _inside_tags(part)
        part = _inside_json(part)
    return FinalPart(_SPECIAL_TOKEN.sub("", part.text).strip(), part.cut_off)


def _tidied(reply: str) -> str:
    """Runs of white space are shortened, so that no pattern has to walk along one again and again."""
    reply = reply if reply.isascii() else reply.translate(_HALF_WIDTH)
    return re.sub(r"\s{2,}", lambda run: "\n" * min(run[0].count("\n"), 2) or " ", reply).strip()


def outside_thinking(reply: str) -> str:
    """The last text that is in no block of thinking. A block may lack its opening mark, or its closing one."""
    outside, start, opening = "", 0, None
    for mark in _THINKING_MARK.finditer(reply):
        if mark["opens"] and not opening:
            outside = reply[start : mark.start()].strip() or outside
        elif not mark["opens"] and not _closes(mark, opening):
            continue
        start, opening = mark.end(), mark["opens"]
    rest = "" if opening else reply[start:].strip()
    return rest if _SPECIAL_TOKEN.sub("", rest).strip() else outside


def _closes(mark: re.Match[str], opening: str | None) -> bool:
    """Markdown's and HTML's marks have other uses, so they close only a block that one of their kind opened."""
    kinds = {"</details>": "<details", "\n```": "```", "\n#": "#"}
    return all(
        (opening or "").startswith(opens) for closes, opens in kinds.items() if mark[0].startswith(closes)
    )


def _before_next_question(part: FinalPart, question: str) -> FinalPart:
    for found in _RUN_ON.finditer(part.text):
        # The question restated is not a next one.
        if not part.text.startswith(_tidied(question[:200]), found.end()):
            return FinalPart(part.text[: found.start()], False)
    return part


def _inside_tags(part: FinalPart) -> FinalPart:
    for tags in _TAGS:
        for tag in reversed(list(tags.finditer(part.text))[-3:]):
            rest = part.text[tag.end() :]
            end = re.search(rf"(?:[<\[]/|<\|end_of_){re.escape(tag[1])}\|?[>\]]", rest, re.IGNORECASE)
            # A stop string may have taken the closing tag, but "[answer]" alone is more often a placeholder.
            if not end and tag[0].startswith("<") and tags is _TAGS[0] and rest.strip():
                return FinalPart(rest, part.cut_off)
            if end and rest[: end.start()].strip(" \n."):
                return FinalPart(rest[: end.start()].strip(), False)
    return part


def _inside_json(part: FinalPart) -> FinalPart:
    """The object may be fenced, nested, in Python's notation or cut off after its answer."""
    text = part.text
    if "{" not in text or ("}" in text and ANSWER_MARKER.search(text, text.rindex("}"))):
        return part
    fields = [(found[1], _value(found)) for found in _FIELD.finditer(text)]
    fields = [(name, value) for name, value in fields if (name, value.lower()) not in _STATUSES]
    named = [[value for name, value in fields if names.fullmatch(name)] for names in _NAMES]
    others = [value for name, value in fields if not _ASIDE.search(name)]
    # Other names than "answer" count only in a reply that is JSON, and not in prose that quotes some.
    is_json = not ANSWER_MARKER.search(text, 0, text.index("{")) and (
        re.match(r"(?:```\w*\s)?\[?\s?\{", text) or text.rstrip("`\n").endswith("}")
    )
    values = named[0] or (is_json and (named[1] or (len(others) == 1 and others)))
    return FinalPart(values[-1], False) if values else part


def _value(field: re.Match[str]) -> str:
    if field[4] is not None:
        return re.sub("[\"']", "", field[4]).strip()
    if field[5] is not None:
        return "" if field[5] in ("null", "None") else field[5]
    return _ESCAPE.sub(
        lambda found: chr(int(found[1], 16)) if found[1] else found[2] or "\n", field[2] or field[3] or ""
    )
