import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.graders.grade import grade
from console.records import STATUSES, Question
from tests.support.records import answer

GASES = Question("1", "Which gas?", "B", choices=("carbon", "carbon dioxide", "A noble gas", "oxygen"))


def number(gold, text="How many are left after 2 days?"):
    return Question("1", text, gold)


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        *((reply, "B") for reply in ("B", "b", " B.", "(B)", "**B**", "B) carbon dioxide", "Option B")),
        *((reply, "B") for reply in ("ANSWER: $B$", "So \\boxed{B}", "The correct answer is:\n\nB. It is")),
        ("Answer: A\nNo, wait. ANSWER: b", "B"),
        ("The answer is A because it is", "A"),
        ("Plants take in carbon dioxide.", "B"),
        ("A noble gas", "C"),
        ("It is not carbon but oxygen.", "D"),
        ("<think>A?</think>C", "C"),
        ("Option A is incorrect. Option B is correct.", "B"),
        ("Answer: A\nWait, that is wrong. It should be B.", "B"),
        ("**Answer**\nB", "B"),
        ("Option A is incorrect.", None),
        ("Weigh each.\nA. No.\nB. Yes, that fits. The answer is (B).", "B"),
        ("Oxygen is given off. Light is needed. So it takes in carbon dioxide.", "B"),
        ("It is carbon dioxide. Leaves take it in. They have pores. They need light.", "B"),
        ("Oxygen is one to consider. Let us see. Let us see. Let us see.", None),
        ("(a) The leaf is green. Let us see. Let us see. Let us see.", None),
        ("B\n\nQuestion: Another?\nAnswer: D", "B"),
        ("B\n\nWhich metal?\nA. iron\nB. tin\nAnswer: A", "B"),
        ("A. carbon\nB. carbon dioxide\nC. A noble gas\nD. oxygen\nAnswer: D", "D"),
        *((reply, None) for reply in ("", "ANSWER: Don't know", "A gas, surely.", "Answer: a gas", "E")),
        *((reply, None) for reply in ("A or B", "Carbon or oxygen.", "B.C. is an era.")),
    ],
)
def test_choice(reply, letter):
    found = grade(GASES, answer(reply), "auto")
    assert found.prediction == letter
    assert found.status == {None: "unparsed", "B": "correct"}.get(letter, "wrong")


@pytest.mark.parametrize(
    ("reply", "gold", "status"),
    [
        ("It costs $29.00", "29", "correct"),
        ("That makes 1,200.", "1200", "correct"),
        ("1200", "1,200", "correct"),
        ("-54", "54", "wrong"),
        ("0.5", "5", "wrong"),
        ("\\boxed{\\frac{1}{2}}", "0.5", "correct"),
        ("So 10-4", "-4", "wrong"),
        ("First 3, then 5. There are 18 left after 2 days.", "18", "correct"),
        ("The answer is 3 + 4 = 7. Check: 7 - 4 = 3.", "7", "correct"),
        ("#### 18\nQuestion: And now?\n#### 7", "18", "correct"),
        ("There are twenty-one.", "21", "correct"),
        ("It has 128 bits, which is 8 groups of 16.", "128", "correct"),
        ("18 + 6 = 24.\nSince a box holds 24, they need 1 box.", "1", "correct"),
        ("120 / 60 = 5.\nIt takes 5 hours to go from 60% to 100%.", "5", "correct"),
        ("5 - 3 = 2.\nAfter 2 days he has 2 left.", "2", "correct"),
        ("#### 225 minutes or 3 hours and 45 minutes", "225", "correct"),
        ("#### 1. Add\nThat makes 7.", "7", "correct"),
        ("The answer is not 20. It is 18.", "18", "correct"),
        ("To find the answer: first take 16 - 3.\nSo she makes 18 dollars.", "18", "correct"),
        ("The answer is $1.5 million.", "1500000", "correct"),
        ("The answer is 2 1/2.", "2.5", "correct"),
        ("Let me see.\nQuestion: How many are left after 2 days?\nThe answer is 18.", "18", "correct"),
        ("I cannot say.", "3", "unparsed"),
    ],
)
def test_number(reply, gold, status):
    assert grade(number(gold), answer(reply), "auto").status == status


def test_numbers_that_only_repeat_the_question_are_no_answer():
    assert (
        grade(number("3", "What is 0 + 3?"), answer("To find 0 + 3, we add them."), "auto").status
        == "unparsed"
    )
    assert grade(number("3", "What is 0 + 3?"), answer("0 + 3 is 3."), "auto").status == "correct"


@pytest.mark.parametrize(
    ("reply", "gold", "status"),
    [
        ("The capital is PARIS.", "Paris", "correct"),
        ("Gabriel García Márquez", "Marquez", "correct"),
        ("It is the Nile", "the Nile", "correct"),
        ("J. K. Rowling wrote it.", "Rowling", "correct"),
        ("首都是东京。", "东京", "correct"),
        ("A Parisian suburb.", "Paris", "wrong"),
        ("It is not Paris.", "Paris", "wrong"),
        ("Lyon. Paris is larger.", "Paris", "wrong"),
        ("C", "C++", "wrong"),
        ("Lyon? No. The answer is Paris.", "Paris", "correct"),
        ("  ", "Paris", "unparsed"),
    ],
)
def test_text(reply, gold, status):
    assert grade(Question("1", "Which?", gold), answer(reply), "auto").status == status


@pytest.mark.parametrize(
    ("question", "reply", "status"),
    [
        (GASES, "", "truncated"),
        (GASES, "<think>maybe B", "truncated"),
        (GASES, "Let us first consider carbon dioxide and", "truncated"),
        (GASES, "B. This is because", "correct"),
        (number("18"), "First, 9 * 2 = 18, and then", "truncated"),
        (number("18"), "The answer is 18", "truncated"),
        (number("18"), "The answer is 18. To see why", "correct"),
        (Question("1", "Which?", "Paris"), "The capital of", "truncated"),
        (Question("1", "Which?", "Paris"), "Lyon. It lies on", "wrong"),
    ],
)
def test_a_reply_cut_off_before_its_answer_is_not_guessed_at(question, reply, status):
    assert grade(question, answer(reply, "length"), "auto").status == status


def test_blocked_and_ungraded():
    assert grade(GASES, answer("B", "content_filter"), "auto").status == "blocked"
    assert grade(GASES, answer("B"), "none").status == "ungraded"
    assert grade(Question("1", "Write a poem."), answer("B"), "auto").status == "ungraded"


_PIECES = st.sampled_from(
    ["Answer:", "####", "\\boxed{", "A", "B.", "\n", "1", ",", ".", "/", "-", "e9", "=", "0", " "]
)


@given(st.lists(_PIECES | st.text(max_size=3)).map("".join), st.sampled_from(["stop", "length"]))
def test_any_reply_gets_a_status(reply, finish):
    for question in (GASES, number("1"), Question("1", "Which?", "Paris")):
        assert grade(question, answer(reply, finish), "auto").status in STATUSES


@pytest.mark.parametrize(
    ("gold", "reply", "status", "letter"),
    [
        ("D", "ANSWER: $D$", "correct", "D"),
        ("A", "ANSWER: $3.66$", "correct", "A"),
        ("B", "It is B, found by HPLC", "wrong", "C"),
        ("B", "no idea", "unparsed", None),
        ("18", "it is 7", "correct", None),
    ],
)
def test_ianvs_rule_is_reproduced_faults_and_all(gold, reply, status, letter):
    found = grade(Question("1", "Which?", gold), answer(reply), "ianvs")
    assert (found.status, found.prediction) == (status, letter)
