"""What is found and what is left alone, one example at a time. Keys are joined here, for secret scanners."""

import pytest

from console.config.rules import PrivateSettings
from console.privacy.detector import Detector

DETECTOR = Detector(PrivateSettings())
RANDOM = "q7Zp2LmX9vB4nR8tK1wYc6HsD3fJ0gUa5eNi"
PEM_LINE = RANDOM + "+/" + RANDOM[:26]
BEGIN, END = ("-----" + word + " RSA PRIVATE" + " KEY-----" for word in ("BEGIN", "END"))

# What is private stands between the angle quotes.
FOUND = {
    "card": [
        "‹4111 1111 1111 1111› 12/27 123",
        "‹4111 1111 1111 1111›12/27",
        "‹4111111111111111›1227123",
        "‹4111111111111111›‹5555555555554444›",
        "‹4111 1111 1111 1111›‹5555 5555 5555 4444›",
        "‹4111-1111-1111-1111› ‹3782 822463 10005›",
        "17,‹4111111111111111›,12,2027",
        "‹4111111111111111›.0",
        "‹4 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1› 12/27",
        "‹4111 1111 11\r\n  11 1111›",
        "卡号‹４１１１　１１１１　１１１１　１１１１›谢谢",
        "visa‹4111111111111111›exp",
        "https://shop.test/?card=‹4111+1111+1111+1111›&n=1",
        "‹4111&nbsp;1111&nbsp;1111&nbsp;1111›",
        "5%‹4012 8888 8888 1881›",
        "\ud800‹4111111111111111›\udc00",
    ],
    "iban": [
        "IBAN‹DE89370400440532013000›EUR",
        "to ‹gb82 west 1234 5698 7654 32› at 12",
        "at 12 ‹FR14-2004-1010-0505-0001-3M02-606›",
        "?to=‹GB82+WEST+1234+5698+7654+32›",
    ],
    "email": [
        "Write to ‹first.o'last+tag@mail.example.co.uk›.",
        "'‹jörg@münchen.de›'",
        "‹用户@例子.广告›",
        "‹иван@пример.рф›, ‹संपर्क@डाटामेल.भारत›",
        "请发到‹bob@example.com›谢谢",
        "‹bob＠example．com›",
        "?q=to%20‹bob%40example.com›&n=1",
        "?next=%2F%3Fto%3D‹bob%2540example.com›",
        '"http://host:80","‹bob@example.com›"',
    ],
    "phone": [
        "‹(415) 555-2671›, ‹415-555-2671› or ‹415.555.2671›",
        "‹1-415-555-2671› ‹415 555 2672›",
        "(‹415-555-2671›)",
        "Phone: ‹4155552671›",
        "‹+44 (0)20 7946 0958› 24 hours",
        "‹(+33) 6 12 34 56 78›",
        "‹0044 20 7946 0958›",
        "‹+1.4155552671›",
        "‹+1 555 123 4567›",
        "電話‹＋８１　３ー１２３４ー５６７８›です",
        "?tel=‹%2B442079460958›",
    ],
    "secret": [
        *(
            f"Use ‹{start}{RANDOM}›."
            for start in ("sk" + "-", "sk" + "-proj-", "sk" + "-ant-api03-", "gh" + "p_")
        ),
        *(f"Use ‹{start}{RANDOM}›." for start in ("AI" + "za", "xox" + "b-12-", "sk" + "_live_", "h" + "f_")),
        "id=‹AK" + "IA" + RANDOM[:16].upper() + "›",
        f"aws_secret_access_key = ‹{RANDOM}/+ab›",
        f"‹ey{'J' + RANDOM}.ey{'J' + RANDOM}.{RANDOM}›",
        f"Authorization: Bearer ‹{RANDOM}›",
        "Authorization: Basic ‹" + "Ym9iOnB3==›",
        "postgres://bob:‹" + "p@ss›@db.example.com/shop",
        '{"password": "‹' + 'hunter2!x›"}',
        f"Here:\n‹{BEGIN}\nProc-Type: 4,ENCRYPTED\n\n{PEM_LINE}\n{PEM_LINE}\nab==\n{END}›\nWhy?",
        f"‹{BEGIN}\n{PEM_LINE}\n{PEM_LINE[:20]}› and so on",
    ],
}
HARMLESS = [
    "4111 1111 1111 1112, and 1111 1111 1111 1117 of no issuer",
    "at 1718000000004 or 20240529134616, on 2024-05-29 13:46:19.963000",
    "p = 0.4111111111111111 and 4111.111111111111",
    "7 9 41 11 11 11 11 11 11 11 12 13",
    "DE89 3704 0044 0532 0130 01",
    "order 4155552671, ISBN 978-415-555-2671-3, at +49.2827291",
    "192.168.100.200 and 1,415,555,2671 and 2000+49301234",
    "git@github.com:a/b, logo@2x.png, react@18.2.0, x @ w.T\n+@app.route",
    "task-force-on-climate-related-disclosures and sk-learn-is-a-library-for-python",
    "Bearer YOUR_ACCESS_TOKEN_HERE, api_key = settings.openai_api_key, password = sha256(text)",
    "postgres://bob:${PASSWORD}@localhost and http://localhost:8000/a@b",
    "41111111-1111-1111-a716-4466554400ab and 9f8e7d4111111111111111c6b5a4f3e2d1c0",
    "[private matter]",
]


@pytest.mark.parametrize(
    ("kind", "example"),
    [pytest.param(k, one, id=f"{k}-{n}") for k in FOUND for n, one in enumerate(FOUND[k])],
)
def test_it_is_found_and_exactly_it_is_masked(kind, example):
    pieces = example.replace("›", "‹").split("‹")
    text, expected = "".join(pieces), f"[private {kind}]".join(pieces[::2])
    assert DETECTOR.masked(text) == expected
    assert DETECTOR.kinds_in(text) == DETECTOR.kinds_in(expected) == {kind}
    assert DETECTOR.masked(expected) == expected


@pytest.mark.parametrize("text", HARMLESS)
def test_it_is_left_alone(text):
    assert (DETECTOR.masked(text), DETECTOR.kinds_in(text)) == (text, set())
