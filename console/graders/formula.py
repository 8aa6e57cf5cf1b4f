"""Finds the formula that a reply gives as its answer, and writes it in LaTeX. It does no algebra."""

import re
import unicodedata

from console.graders.boxes import boxed_text, last_boxes
from console.graders.sentences import SENTENCE_CHARS, first_sentence
from console.graders.wording import ANSWER_MARKER, SENTENCE_END

_MATH = re.compile(
    r"\$\$([^$]{1,1000})\$\$|(?<!\\)\$((?:\\.|[^$\n\\]){1,1000}+)\$"
    r"|\\\(((?:[^\\\n]|\\[^()]){1,1000}+)\\\)|\\\[((?:[^\\]|\\[^\[\]]){1,1000}+)\\\]"
)
_FUNCTIONS = "sqrt|arcsin|arccos|arctan|sin|cos|tan|cot|sec|csc|log|ln|exp|pi"
# Two letters may be a product, as in 2xy, unless they are a common word.
_WORD = re.compile(
    rf"(?<![\\A-Za-z{{])(?!(?:{_FUNCTIONS}|and|or)\b)(?:[A-Za-z]{{3,}}|is|be|of|so|to|at|in|it|by|as|we|es|cm|km)\b"
    r"|[^\W\d_A-Za-zπθ²³]+|:(?= )",
    re.IGNORECASE,
)
_SYMBOLS = {"π": r"\pi ", "θ": r"\theta ", "∞": r"\infty ", "≤": r"\le ", "≥": r"\ge ", "≠": r"\ne "}
_SYMBOLS |= {
    "±": r"\pm ",
    "×": r"\times ",
    "·": r"\cdot ",
    "÷": "/",
    "∪": r"\cup ",
    "∈": r"\in ",
    "√": "sqrt",
}
_SYMBOLS |= {"°": r"^\circ", "\u2212": "-", "\u2013": "-", "**": "^", "<=": r"\le ", ">=": r"\ge "}
_ASKS_FOR_AN_ORDER = re.compile(
    r"\b(?:sort|order|rank|arrange|[ad]e?scending|sequence|reverse|next|first)", re.IGNORECASE
)
_COMMAND = re.compile(
    rf"\\(?:[dt]?frac|{_FUNCTIONS}|infty|text|mbox|mathrm|begin|left|pm|cup|cdot|times|circ|binom|overline"
    r"|[lg]eq?|in|theta|alpha|beta|lambda|mathbb|langle)(?![A-Za-z])|\\\{"
)


def is_latex(gold: str) -> bool:
    return bool(_COMMAND.search(gold))


def is_formula(gold: str, question: str = "") -> bool:
    """Whether it can only be mathematics. A date, a score of 3-1, H2O and C++ are text."""
    if len(gold) > SENTENCE_CHARS or is_latex(gold):
        return len(gold) <= SENTENCE_CHARS
    if _WORD.search(gold) or not re.search(r"[\da-zπ]", gold):
        return False
    signs = r"[\w)}] ?(?:[=<>≤≥^]=?|\*\*?) ?[-\w({√]|[√π²³∞]|sqrt|\bpi\b|\A[(\[{].*,.*[)\]}]\Z"
    sum_with_a_variable = (
        r"(?:\d|\b)[a-z] ?[-+/] ?\d|\d ?[-+] ?\d*[a-z]\b|\b[a-z] [-+] [a-z]\b|\b[a-z]\+[a-z]\b"
    )
    product_or_function = r"\A-?\d+[abinxyz]\Z|\A[A-Za-z]\(.+\)\Z"
    if any(re.search(pattern, gold) for pattern in (signs, sum_with_a_variable, product_or_function)):
        return True
    # As a formula, a list is a set, in which the order does not count.
    return bool(re.fullmatch(r"-?\d+(?:(?:, -?|,-)\d+)+", gold) and not _ASKS_FOR_AN_ORDER.search(question))


def find_formula(reply: str, cut_off: bool) -> str | None:
    """What is boxed last, else what follows the last "answer is", else the formula that ends the reply."""
    if boxes := last_boxes(reply):
        return boxed_text(boxes)[:SENTENCE_CHARS]
    # A display spans lines, and must not be taken for several sentences.
    reply = _MATH.sub(lambda found: f"${' '.join((found[found.lastindex or 0]).split())}$", reply)
    if markers := list(ANSWER_MARKER.finditer(reply)):
        stated = first_sentence(reply[markers[-1].end() :])
        if not (cut_off and reply.endswith(stated)) and (found := _formulas(stated)):
            return found[0]
    if cut_off:
        return None
    sentences = [sentence for sentence in SENTENCE_END.split(reply) if sentence.strip()]
    for sentence in reversed(sentences[-2:]):
        if found := _formulas(sentence[-SENTENCE_CHARS:]):
            # The gold answer is a formula, so a plain number or letter beside one is an aside.
            return next((one for one in reversed(found) if not re.fullmatch(r"-?[\d.]+|\w", one)), found[-1])
    return None


def _formulas(sentence: str) -> list[str]:
    """Those between dollar signs, or else the stretches between its words. "2 and 3" is one."""
    sentence = re.sub(
        r"\$,? (?:and|or) \$|\$, \$", ", ", re.sub(r"(?<![\w)])\*\*|\*\*(?![\w(])", "", sentence)
    )
    found = [math[math.lastindex or 0] for math in _MATH.finditer(sentence)]
    found = found or [
        part for part in _WORD.split(sentence) if re.search(r"[²³\dπ∞\\=<>+^]|\bpi\b|\w ?[-/(] ?\w", part)
    ]
    return [bare for part in found if (bare := part.strip(" ,.;:`$"))]


def as_latex(formula: str) -> str:
    """Models and people also write sqrt(3)/2, 2π or x²."""
    formula = re.sub("[⁻⁰¹²³⁴-⁹]+", lambda found: f"^{{{unicodedata.normalize('NFKC', found[0])}}}", formula)
    for symbol, latex in _SYMBOLS.items():
        formula = formula.replace(symbol, latex)
    formula = re.sub(
        r"(?<![\\a-z])sqrt ?(?:\(((?:[^()]|\([^()]*\))*)\)|(\d+|[a-z]))", r"\\sqrt{\1\2}", formula
    )
    formula = re.sub(rf"(?<![\\a-z])({_FUNCTIONS})(?![a-z])", r"\\\1", formula)
    formula = re.sub(r"\^\(([^()]*)\)|\^(-?\d+)(?<!\^\d)", r"^{\1\2}", formula)
    return re.sub(r"\A\\[(\[]|\\[)\]]\Z|(?<!\\)\$", "", " ".join(formula.split()))


def words_in(formula: str) -> str | None:
    r"""The text of a formula that is only a name, such as \text{east}."""
    text = re.sub(r"\\(?:text|textbf|mathrm|mbox)\{([^{}]*)\}", r"\1", formula).strip("$ ")
    is_name = text != formula.strip("$ ") or re.search("[A-Za-z]{3}", text)
    return text.strip("()") if is_name and re.fullmatch(r"\(?[^\W\d_][^\d\\=<>+^]*", text) else None
