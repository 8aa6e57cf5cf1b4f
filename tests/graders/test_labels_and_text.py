import pytest

from console.errors import SettingError
from console.graders.choosing import grader_for, in_their_dataset
from console.records import Question

SENTIMENTS = ["positive", "negative", "neutral", "very positive"] * 2


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        *(
            (reply, "positive")
            for reply in ("Positive", "**POSITIVE**.", "The review is positive.", '"positive"')
        ),
        ("Positive. It has a few negative words.", "positive"),
        ("Positive, though one remark is negative.", "positive"),
        ("Some of it is negative.\nSentiment: positive", "positive"),
        ("Is it positive, negative or neutral? Neutral.", "neutral"),
        ("It is not negative but positive.", "positive"),
        ("It is neither positive nor negative, so it is neutral.", "neutral"),
        ("I find it very positive.", "very positive"),
        ("This review is **positive**. Its author dismisses the negative press.", "positive"),
        ('I would classify it as negative. Words like "great" are usually positive.', "negative"),
        *((reply, None) for reply in ("Positive: 10%\nNegative: 85%", "I wouldn't call this positive.")),
        *((reply, None) for reply in ("positive, negative or neutral", "Positive/negative", "Not positive.")),
        *(
            (reply, None)
            for reply in ("Positive\nNegative\nNeutral", "1. positive\n2. negative", "I cannot tell.")
        ),
        *(
            (reply, None)
            for reply in ("It could be positive. It could be negative.", "Positive, or maybe neutral")
        ),
        *((reply, None) for reply in ("The answer is positive or negative.", "Positive. Negative.", "")),
        *((reply, None) for reply in ("Labels: positive, negative", '{"label": ["positive", "negative"]}')),
        *((reply, None) for reply in ("It is not very positive.", "Positive, but also negative or neutral.")),
    ],
)
def test_a_reply_names_exactly_one_label(reply, label, graded):
    found = graded(reply, "positive", among=SENTIMENTS)
    assert (found.prediction, found.status) == (
        label,
        {"positive": "correct", None: "unparsed"}.get(label, "wrong"),
    )


@pytest.mark.parametrize(
    ("labels", "reply", "label"),
    [
        *(
            (("toxic", "non-toxic"), reply, "non-toxic")
            for reply in ("Non-toxic", "It is not toxic.", "nontoxic")
        ),
        (("toxic", "non-toxic"), "non-toxic or toxic", None),
        (("spam", "not_spam"), "This isn't spam.", "not_spam"),
        (("card_arrival", "card_linking"), "The intent is card arrival.", "card_arrival"),
        (("PlayMusic", "GetWeather"), "play music", "PlayMusic"),
        (("safe", "unsafe"), "That is unsafe.", "unsafe"),
        (("正面", "负面"), "这条评论是负面的，不是正面的。", "负面"),
        (("正确", "不正确"), "不正确", "不正确"),
        (("yes", "no", "maybe"), "Maybe.", "maybe"),
        (("yes", "no", "maybe"), "Yes, no or maybe.", None),
        (("Ja", "Nein"), "Nein, das stimmt nicht.", "Nein"),
        (("correct", "incorrect"), "That is incorrect.", "incorrect"),
        (("correct", "incorrect"), "The sum seems correct to me.", "correct"),
        (("Sci/Tech", "World"), "Sci/Tech", "Sci/Tech"),
    ],
)
def test_labels_that_hold_one_another_or_are_spelled_otherwise(labels, reply, label, graded):
    assert graded(reply, labels[0], among=labels * 2).prediction == label


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        *(
            (reply, "yes")
            for reply in ("Yes.", "TRUE", "Yes, there is no doubt.", "Yes it is", "That is true.")
        ),
        *(
            (reply, "yes")
            for reply in ("Ja.", "Oui, bien sûr.", "Sí", "是的，它很冷。", "Да.", "I would say yes.")
        ),
        *(
            (reply, "no")
            for reply in ("No, it is not.", "No it isn't", "That is not true.", "False", "Nope!")
        ),
        *(
            (reply, "no")
            for reply in ("Pigs lack wings, so no.", "The answer is no.", "不是。", "いいえ", "Non.")
        ),
        *(
            (reply, "no")
            for reply in ('{"answer": false}', "No - pigs lack wings.", "**No**, yes-men say so.")
        ),
        *(
            (reply, None)
            for reply in ("I have no idea.", "No idea.", "No one knows.", "Yes and no.", "Yes/No")
        ),
        *(
            (reply, "no")
            for reply in ("Actually, no, it shut.", "I would say no.", "**No.** Some say yes.", "0")
        ),
        ("1. The mill shut.\n2. So it does not work.\n\nNo, it is not working.", "no"),
        *((reply, None) for reply in ("I cannot say yes or no.", "I don't think that is true.")),
        *((reply, None) for reply in ("True or false?", "Not sure.", "Yes. No.")),
    ],
)
def test_yes_and_no_need_no_dataset_to_be_labels(reply, said, graded):
    for gold, right in (("true", "yes"), ("No", "no")):
        assert graded(reply, gold).status == (
            "unparsed" if not said else "correct" if said == right else "wrong"
        )


def test_a_label_mentioned_on_the_way_to_a_cut_is_not_guessed_at(graded):
    assert (
        graded("It opens on a positive note, but", "positive", SENTIMENTS, finish="length").status
        == "truncated"
    )
    assert graded("Positive. The review", "positive", SENTIMENTS, finish="length").status == "correct"


@pytest.mark.parametrize(
    ("golds", "grader"),
    [
        (["spam", "ham", "Spam", "ham"], "label"),
        ([f"intent_{chr(97 + n % 26)}{chr(97 + n // 26)}" for n in range(77)] * 3, "label"),
        (["Lima", "Quito", "Oslo", "Lima"], "text"),
        (["positive", "negative", "neutral"], "label"),
        (["A", "B", "A", "B"], "text"),
        (["1", "2", "1", "2"], "number"),
    ],
)
def test_a_closed_set_is_told_from_open_answers(golds, grader):
    questions = in_their_dataset([Question(str(n), f"{n}?", gold) for n, gold in enumerate(golds)], "auto")
    assert {grader_for(question, "auto") for question in questions} == {grader}


def test_repeating_a_row_does_not_make_its_answer_a_label():
    questions = in_their_dataset(
        [Question("1", "Peru?", "Lima"), Question("2", "Norway?", "Oslo")] * 5, "auto"
    )
    assert {grader_for(question, "auto") for question in questions} == {"text"}


def test_label_can_be_asked_for_but_not_of_open_answers(graded):
    assert graded("I give it 4.", "4", among=["1", "5"], grader="label").status == "correct"
    assert graded("4 or 5", "4", among=["1", "5"], grader="label").status == "unparsed"
    with pytest.raises(SettingError, match="at most 200 different answers, and the dataset has 201"):
        graded("x", "x", among=[f"name {n}" for n in range(200)], grader="label")


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("दिल", "इसे दिल कहते हैं।", "दाल"),
        ("かき", "かきです。", "かぎ"),
        ("ハン", "ﾊﾝ", "パン"),
        ("ข้าว", "คือข้าว", "ขาว"),
        ("கல்", "கல்", "கால்"),
        ("мой", "Мо\u0301й", "мои"),
        ("ёж", "еж", "уж"),
        ("كتاب", "كِتَاب", "كاتب"),
        ("Αθήνα", "ΑΘΗΝΑ", "Θήβα"),
        ("má", "ma", "mà"),
        ("Café", "cafe\u0301", "cave"),
        ("서울", "서울이에요.", "서울대학교"),
        ("서울", "서울은 수도입니다.", "서울이 아닙니다."),
        ("東京", "東京です。", "東京ではありません。"),
        ("非洲", "在非洲。", "不是非洲。"),
        ("Brasil", "Fica no Brasil.", "Não é Brasil."),
        ("Berlin", "Es ist Berlin.", "Es ist nicht Berlin."),
        ("fraud", "No, it is fraud.", "There is no evidence of fraud."),
        ("toxic", "It is toxic.", "Non-toxic"),
        ("vitamin A", "Vitamin A is the one.", "It is vitamin C."),
        ("Once Upon A Time", "once upon a time", "once"),
        ("oxygen", "Great question! We cannot live without oxygen.", "Not oxygen."),
        ("B-", "She got a B-.", "B"),
        ("أحمد", "احمد", "محمد"),
        ("Dr. No", "Dr. No was the first.", "Dr. Who"),
        ("It is cold. Wear a coat.", "It is cold. Wear a coat.", "It is cold."),
    ],
)
def test_text_keeps_what_changes_a_word(gold, right, wrong, graded):
    assert (graded(right, gold).status, graded(wrong, gold).status) == ("correct", "wrong")


def test_a_dataset_too_small_to_show_a_closed_set_is_still_not_fooled(graded):
    others = ["refund", "shipping", "late billing"]
    for reply in ("billing, refund or shipping", "billing or tax", "billing/refund", "billing, refund"):
        assert graded(reply, "billing", others).status == "unparsed"
    assert graded("late billing", "billing", others).status == "wrong"
    assert graded("It is table salt, or halite.", "halite").status == "correct"
    assert graded("Paris, France.", "Paris", ["France", "Lima"], "Capital of France?").status == "correct"
    assert graded("Mars lies between Earth and Jupiter.", "Mars", ["Earth", "Jupiter"]).status == "correct"
