"""Valid values, typed in many ways and put in many places, are found and masked. The draws are seeded."""

import json
import random
import re
import string
from urllib.parse import quote

import phonenumbers
import pytest
from stdnum import iban, luhn, numdb

from console.config.rules import PrivateSettings
from console.privacy.detector import Detector

DETECTOR = Detector(PrivateSettings())
DRAWS = 300
GAPS = ["", " ", "  ", "\xa0", "\u202f", "\u3000", "-", "\u2013", "\u2212", " - ", ".", "\n", "\r\n", "\t"]
ZEROS = "000０٠۰०𝟎"
AROUND = [("", ""), ("Use ", ", please."), ("号码是", "谢谢"), ("7,", ",12"), ("a\n", "\nb"), ('"', '" é\\')]
FORMS = {country: facts["bban"] for _, country, _, facts, _ in numdb.get("iban").prefixes}


def in_fours(text):
    return re.findall(".{1,4}", text)


def a_card(draw):
    prefix, length = draw.choice([("4", 16), ("4", 19), ("52", 16), ("2221", 16), ("37", 15), ("62", 19)])
    digits = prefix + "".join(draw.choices(string.digits, k=length - len(prefix) - 1))
    digits += luhn.calc_check_digit(digits)
    return draw.choice(GAPS).join(
        [digits[:4], digits[4:10], digits[10:]] if length == 15 else in_fours(digits)
    )


def an_iban(draw):
    country = draw.choice(list(FORMS))
    fields = re.findall(r"(\d+)!(.)", FORMS[country])
    alphabets = {"n": string.digits, "a": string.ascii_uppercase, "c": string.digits * 3 + "AZ"}
    rest = "".join("".join(draw.choices(alphabets[kind], k=int(count))) for count, kind in fields)
    whole = country + iban.calc_check_digits(f"{country}00{rest}") + rest
    return draw.choice(GAPS).join(in_fours(draw.choice([whole, whole.lower()])))


def a_phone(draw):
    if draw.random() < 0.3:
        return draw.choice(GAPS[1:]).join(
            ["415", str(draw.randint(220, 899)), f"{draw.randrange(10_000):04}"]
        )
    region = draw.choice(["US", "GB", "DE", "FR", "IN", "CN", "JP", "BR", "NG", "AU", "IT", "SG", "NO", "MX"])
    number = phonenumbers.example_number_for_type(region, phonenumbers.PhoneNumberType.MOBILE)
    written = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.INTERNATIONAL)
    return draw.choice(GAPS).join(re.split("[ -]", written))


def an_email(draw):
    name = draw.choice(["bob", "n.o'neil", "tom+shop", "zoë_7", "иван"])
    return f"{name}@{draw.choice(['example.com', 'mail.example.co.uk', 'bücher.de', 'пример.рф'])}"


def typed(value, draw):
    zero = ord(draw.choice(ZEROS))
    value = "".join(chr(zero + int(one)) if one in string.digits else one for one in value)
    at = draw.randrange(1, len(value))
    return value[:at] + draw.choice(["", "", "\u200b", "\u2060", "\xad"]) + value[at:]


PLACES = [
    lambda text, encode: [{"role": "system", "content": text}],
    lambda text, encode: {"metadata": {text: 1}},
    lambda text, encode: {"function": {"arguments": json.dumps({"note": text})}},
    lambda text, encode: {"content": json.dumps({"body": json.dumps([text])})},
    lambda text, encode: {"image_url": {"url": f"https://shop.test/?q={encode(text)}&n=1"}},
]
MAKERS = {"card": a_card, "iban": an_iban, "phone": a_phone, "email": an_email}


@pytest.mark.parametrize("kind", MAKERS)
def test_in_any_place(kind):
    draw, mark = random.Random(kind), f"[private {kind}]"
    for _ in range(DRAWS):
        value, place, (before, after) = (
            typed(MAKERS[kind](draw), draw),
            draw.choice(PLACES),
            draw.choice(AROUND),
        )
        data = place(before + value + after, quote)
        expected = place(before + mark + after, lambda text: quote(text).replace(quote(mark), mark))
        assert kind in DETECTOR.kinds_in(data), ascii(data)
        assert DETECTOR.masked(data) == expected == DETECTOR.masked(expected), ascii(data)


@pytest.mark.parametrize("kind", MAKERS)
def test_split_anywhere_over_two_parts(kind):
    draw, mark = random.Random(kind), f"[private {kind}]"
    for _ in range(DRAWS):
        value = MAKERS[kind](draw)
        at = draw.randrange(1, len(value))
        parts = [{"type": "text", "text": text} for text in (f"Use {value[:at]}", f"{value[at:]} now")]
        assert kind in DETECTOR.kinds_in(parts), parts
        assert [part["text"] for part in DETECTOR.masked(parts)] == [f"Use {mark}", f"{mark} now"], parts


def test_a_card_among_other_numbers_leaves_none_of_its_digits():
    detector, draw = Detector(PrivateSettings(detect=("card",))), random.Random(0)
    for _ in range(DRAWS):
        card = a_card(draw)
        before, after = (" ".join(str(draw.randrange(10 ** draw.randint(1, 6))) for _ in "ab") for _ in "ab")
        first, *_, last = detector.masked(f"{before} {card} {after}").split("[private card]")
        assert len(first) <= len(before) + 1 and len(last) <= len(after) + 1, (before, card, after)


def test_masking_any_mixture_is_idempotent_and_keeps_json_valid():
    detector, draw = Detector(PrivateSettings(patterns=("n.{3}", "^7", r"\]\d"))), random.Random(0)
    pieces = [
        *'n7"\\\n%@.-+ é\0\ud83d',
        "%20",
        "[private card]",
        "://a:",
        "a@b.co",
        "4111111111111111",
        "415-555-2671",
    ]
    for _ in range(DRAWS * 3):
        text = "".join(draw.choices(pieces, k=8))
        data = [text, json.dumps({"k": [text, 4111111111111111, None]})]
        masked = detector.masked(data)
        assert detector.masked(masked) == masked, ascii(text)
        assert json.loads(masked[1]), ascii(text)
        assert masked[0] == text or detector.kinds_in(text), ascii(text)
