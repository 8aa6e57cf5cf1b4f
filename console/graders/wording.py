"""The words by which a reply gives, denies or hedges an answer, in the main languages.

To add a language, add its words here. No grader holds any of its own, apart from English turns of phrase.
"""

import re


def _any_of(in_alphabets: tuple[str, ...], in_other_scripts: tuple[str, ...]) -> str:
    """One pattern for them all. It tries each kind only where it could begin, which halves a search's time."""
    spaced, unspaced = "|".join(in_alphabets), "|".join(in_other_scripts)
    first_letters = "".join(sorted(set(re.findall(r"(?:\A|[|:])(\w)", spaced))))
    return rf"(?:\b(?=[{first_letters}])(?:{spaced})|(?=[\u0600-\uffff])(?:{unspaced}))"


_NOT = r"(?! (?:not|nicht|pas|niet|не)\b)"
_ANSWER_IS = (
    # Not "to find the answer: ...". A heading counts.
    r"answer(?<!find the answer)(?<!get the answer)(?:\s{1,4}(?:is|would be|should be)\b|[ *]{0,6}[:=]"
    r"|(?<![a-z] answer)[ *]{0,6}\n|(?<=final answer)[ *]{0,6}\n)",
    r"(?:antwort|antwoord|svaret|svar)(?: (?:ist|lautet|is|är)\b|[ *]{0,6}:)",
    r"(?:ergebnis|lösung) (?:ist|lautet)\b",
    r"(?:réponse|respuesta|resposta|risposta)(?: (?:final|corre|esatt|giust|cert)\w{0,4})?"
    r"(?: (?:est|es|é|è)\b(?: donc)?|[ *\u00a0]{0,6}:)",
    r"(?:ответ|відповідь|odpowiedź|cevap|yanıt)(?:[ *]{0,6}:| [\u2013\u2014]| это\b| to\b|(?= (?-i:[A-J\d])))",
    r"(?:đáp án|câu trả lời|jawaban|jawabannya|jibu)(?: đúng| yang benar)?(?: (?:là|adalah|ni)\b|[ *]{0,6}:)",
)
_ANSWER_IS_IN_OTHER_SCRIPTS = (
    r"答案(?:应该|應該|应|就)?[是为為选選]|(?:答案|答|答え|正解|回答|정답|답)[ *】]{0,6}:|【答案】",
    r"(?:答え|正解|回答)は、?|답은|คำตอบ(?:ที่ถูกต้อง)?(?:คือ| ?:)",
    r"(?:الإجابة|الجواب)(?: \w{5,8})?(?: هي| هو| ?:)|(?:उत्तर|जवाब|উত্তর)(?: है| হল| ?:|(?= (?-i:[A-J\d])))",
)
ANSWER_MARKER = re.compile(
    rf"{_any_of(_ANSWER_IS, _ANSWER_IS_IN_OTHER_SCRIPTS)}{_NOT}(?:[\s*]{{0,8}}:)?", re.IGNORECASE
)

# A full stop after an initial or a title ends nothing.
SENTENCE_END = re.compile(r"[.!?](?<!\b[A-Z].)(?<!\b(?:Mt|St|Dr|Mr).)(?=[*\"]{0,3}(?:\s|\Z))|[\n。！？।؟]")

NEXT_QUESTION = (
    "Question|Q|Problem|User|Human|Frage|Aufgabe|Vraag|Pregunta|Pergunta|Domanda|Pytanie|Soru|Câu hỏi|Pertanyaan"
    "|Вопрос|Задача|问题|問題|题目|问|質問|질문|문제|प्रश्न|سؤال|السؤال|คำถาม"
)

OPTION = (
    "option|choice|letter|opción|opção|opzione|alternativa|alternative|letra|lettre|lettera|buchstabe|optie"
    "|вариант|选项|選項|選択肢|विकल्प|الخيار|ข้อ"
)
I_CHOOSE = _any_of(
    (
        r"(?:correct|best|right) (?:option|choice) is|it should be",
        r"(?:I|we)(?:['\u2019](?:d|ll)| would| will)? (?:choose|pick|select|go with)\b",
        r"(?:wähle|choisis|elijo|escolho|scelgo|выбираю|richtig ist|correct[ae] (?:es|est|é))\b",
    ),
    (r"(?<!不)(?<!不能)(?<!不应)[选選][择擇]?(?![项項択])|(?:应该|所以|因此|正确的|正确选项)[是为]",),
)
# These two follow an option's letter.
IS_RIGHT = (
    r" (?:is|ist|est|es|é|è|está) (?:the |die |la |a )?(?:correct|right|richtig|korrekt|bonne|corret|giust)"
    r"| (?:верн|правильн|सही)| ?(?:选项|项)?是?(?:正确|正確|对的|對的)|[がは](?:正解|正しい)|[가이] (?:정답|맞)"
)
IS_WRONG = (
    r" (?:is|seems|ist|est|es|é|è|está) (?:incorre|wrong|false|not\b|nicht|falsch|fau[xs]|fals|errad|sbagliat)"
    r"| (?:n['\u2019]est pas|no es|não|non è|не|गलत)| ?(?:选项|项)?是?(?:不|错|錯)"
    r"|[がは](?:間違|誤|不正解|違)|では[なあ]"
    r"|[는은가이] (?:틀|아[니닙]|오답)"
)

OR = frozenset("or oder ou o oppure of lub veya hoặc atau или या أو 或 或者 还是 または 또는".split())
AND = frozenset("and und et y e en и 和 either but also maybe perhaps possibly".split())

NEGATIONS = frozenset(
    "not no non never neither nor cannot nicht kein keine keinen keiner niet geen pas não nie "
    "không bukan tidak не нет ليس ليست غير".split()
)
NEGATING_CHARACTERS = frozenset("不没沒非无無未")
NEGATION_PASSES_OVER = frozenset(
    "very really quite exactly entirely particularly actually at all any be been being considered seem appear "
    "to contain sign signs evidence indication of in es est é è de du un une una um uma ein eine sehr très muy "
    "是 有 太 很 算 在".split()
)
NEGATION_AFTER = r"では(?:ない|なく|ありません)|じゃ(?:ない|ありません)|아[니닙닌]\w{0,4}|नहीं|değil\w{0,3}"
"""Japanese, Korean, Hindi and Turkish deny a word by what follows it."""

KOREAN_ENDINGS = frozenset(
    "입니다 적 적입니다 적인 이다 다 예요 이에요 요 야 이야 임 였습니다 이었습니다 이며 이고 라고 이라고 "
    "은 는 이 가 을 를 의 에 에서 로 으로 와 과 도".split()
)

YES = (
    "yes, yeah, yep, true, correct, ja, wahr, richtig, oui, vrai, sí, sì, si, verdadero, sim, verdadeiro, "
    "vero, tak, evet, có, ya, да, верно, так, 是, 是的, 对, 对的, 正确, はい, 네, 예, نعم, हाँ, हां, ใช่"
).split(", ")
NO = (
    "no, nope, false, incorrect, untrue, nein, falsch, nee, nej, non, faux, falso, não, nie, hayır, "
    "không, tidak, нет, неверно, ні, 否, 不, 不是, 不是的, 不对, 错, 错误, 不正确, "
    "いいえ, 아니요, 아니오, لا, नहीं, ไม่, ไม่ใช่"
).split(", ")

ENGLISH = frozenset("the is are of and to what how many much answer so it that".split())
DECIMAL_COMMA_LANGUAGES = frozenset(
    "der die das ein eine einen hat von für mit ist sind und wie viele antwort de un une que "
    "le les est sont combien réponse el los las es cuántos cuántas "
    "respuesta é são quantos quantas resposta il è sono quanti risposta het zijn hoeveel antwoord "
    "ответ сколько это ile odpowiedź kaç cevap adalah berapa jawabannya là nhiêu".split()
)
"""Common words of the languages that write 1.234,5 for 1,234.5."""


DOUBT = re.compile(
    r"(?:\bnot|n['\u2019]t) (?:really )?(?:think|believe|say|call|consider|sure)\b|\bwhether\b|\bfar from\b",
    re.IGNORECASE,
)
"""What follows these in a clause is not asserted."""
