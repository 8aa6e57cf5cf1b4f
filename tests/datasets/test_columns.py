"""No column is dropped in silence: it reaches the model, or a warning names it."""

import pytest

from console.errors import InputError
from console.keys import messages_key, text_key
from console.routing.template import Template
from tests.support.files import jsonl, parquet_bytes, xlsx_bytes

MILL = {"question": "Who built it?", "answer": "Ada"}


def prompt(dataset):
    return dataset.questions[0].messages[-1]["content"]


@pytest.mark.parametrize(
    "content",
    [
        *(
            jsonl(MILL | {name: "The mill is old."})
            for name in ("context", "Passage", "article", "Body", "story")
        ),
        jsonl({"query": "Who built it?", "response": "Ada", "context": "The mill is old."}),
        jsonl(MILL | {"contexts": ["The mill is old."]}),
        parquet_bytes([MILL | {"context": {"sentences": [["The mill is old."]]}}]),
        "Question;Context;Answer\r\nWho built it?; The mill is old. ;Ada\r\n",
        xlsx_bytes([["passage", "question", "answer"], ["The mill is old.", "Who built it?", "Ada"]]),
    ],
    ids=range(10),
)
def test_a_context_goes_ahead_of_its_question(load, content):
    dataset = load(content)
    assert (prompt(dataset), dataset.warnings) == ("The mill is old.\n\nWho built it?", [])
    assert dataset.without_context == ("Who built it?",)


def test_alpacas_input_follows_its_instruction_and_a_row_without_one_keeps_its_prompt(load):
    dataset = load(
        jsonl(
            *({"instruction": "Name the capital. ", "input": given, "output": "x"} for given in ("Peru", ""))
        )
    )
    assert [one.messages[0]["content"] for one in dataset.questions] == [
        "Name the capital.\nPeru",
        "Name the capital. ",
    ]
    assert dataset.warnings == []


def test_a_context_that_the_prompt_holds_already_is_not_sent_twice(load):
    dataset = load(jsonl({"prompt": "It is old. Who built it?", "context": "It is old.", "answer": "Ada"}))
    assert (prompt(dataset), dataset.warnings, dataset.without_context) == (
        "It is old. Who built it?",
        [],
        (),
    )


def test_examples_have_their_own_contexts_and_the_same_question_may_be_among_them(load):
    dataset = load(jsonl(*(MILL | {"context": f"Mill {n}.", "answer": f"A{n}"} for n in (1, 2))), shots=1)
    assert prompt(dataset) == (
        "Question: Mill 2.\n\nWho built it?\nAnswer: A2\n\nQuestion: Mill 1.\n\nWho built it?\nAnswer:"
    )


def test_text_that_is_left_out_is_named_until_the_job_says_what_to_do_with_it(load):
    rows = jsonl(
        MILL | {"hint": "", "year": 1820, "uuid": "a1f", "notes": [], "part": "built"},
        MILL | {"hint": "A woman."},
    )
    (warning,) = load(rows).warnings
    assert warning.startswith("the model will not see the dataset's column hint. ")
    for settings in (
        {"columns": {"ignore": "Hint"}},
        {"columns": {"context": "hint"}},
        {"template": "{question} {hint}"},
    ):
        assert load(rows, **settings).warnings == []
    assert load(rows, columns={"context": "hint"}).questions[1].text == "A woman.\n\nWho built it?"


def test_a_context_can_be_switched_off(load):
    dataset = load(jsonl(MILL | {"passage": "Old."}), columns={"context": []})
    assert prompt(dataset) == "Who built it?"
    assert "will not see the dataset's column passage" in dataset.warnings[0]
    assert prompt(load(jsonl(MILL | {"passage": "Old."}), columns={"ignore": "passage"})) == "Who built it?"


PAIR = "Title,premise,Second Part,label\nSome title,It {rains}.,It is wet.,yes\n"
QUIZ = "passage,question,A,B,answer\nOld.,Which?,x,y,B\n"


@pytest.mark.parametrize(
    ("content", "template", "sent", "routed"),
    [
        (
            PAIR,
            "P: {premise}\nH: {second_part}\nYes or no?",
            "P: It {rains}.\nH: It is wet.\nYes or no?",
            "It {rains}.\nH: It is wet.",
        ),
        (PAIR, "On {Title}: {Second Part}", "On Some title: It is wet.", "Some title: It is wet."),
        (
            QUIZ,
            "Q: {question}\nText: {passage}\nGo.",
            "Q: Which?\nA. x\nB. y\nText: Old.\nGo.",
            "Which?\nA. x\nB. y\nText: Old.",
        ),
        (
            QUIZ,
            "Text: {context}\n{choices}\n{question}!",
            "Text: Old.\nA. x\nB. y\nWhich?!",
            "Old.\nA. x\nB. y\nWhich?",
        ),
        (QUIZ, "{question} (A) {A} (B) {B}", "Old.\n\nWhich? (A) x (B) y", "Old.\n\nWhich? (A) x (B) y"),
        (
            QUIZ,
            "{question} Say {Answer} as {X}.",
            "Old.\n\nWhich?\nA. x\nB. y Say {Answer} as {X}.",
            "Old.\n\nWhich?\nA. x\nB. y",
        ),
    ],
)
def test_a_template_names_any_column(load, content, template, sent, routed):
    (question,) = load(content, template=template).questions
    assert question.messages[0]["content"] == sent
    assert question.text == routed == Template(template).question_in(sent)


def test_the_gold_answer_cannot_be_put_into_the_prompt(load):
    with pytest.raises(InputError, match="would show the model the gold answer"):
        load(QUIZ, template="{question} {answer}")
    with pytest.raises(InputError, match="holds the gold answer"):
        load(QUIZ, columns={"context": "answer"})
    with pytest.raises(InputError, match=r"should hold \{question\}, or name a column"):
        load(QUIZ, template="Ask {Something}")


CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hello"},
    {"role": "assistant", "content": "Hi"},
    {"role": "user", "content": "Capital of Peru?"},
]


def test_a_chat_is_asked_up_to_its_last_question_and_its_reply_is_no_gold_answer(load):
    recorded = [*CHAT, {"role": "assistant", "content": "Lima"}]
    for content in (
        jsonl({"messages": recorded}),
        parquet_bytes([{"messages": recorded}]),
        jsonl({"prompt": CHAT}),
    ):
        (question,) = load(content).questions
        assert (question.messages, question.text, question.gold) == (CHAT, "Capital of Peru?", None)
    assert load(jsonl({"input": CHAT, "ideal": "Lima"})).questions[0].gold == "Lima"


@pytest.mark.parametrize(
    ("message", "problem"),
    [
        ({"role": "tool", "content": "7"}, "no user message"),
        ({"role": "user", "content": [{"type": "image_url"}]}, "image, audio or file"),
    ],
)
def test_a_quiz_whose_chat_cannot_be_asked_again_is_refused_with_its_line(load, message, problem):
    with pytest.raises(InputError, match=f"data:2: .*{problem}"):
        load(jsonl({"messages": CHAT, "answer": "Lima"}, {"messages": [message]}))


def test_chats_that_differ_in_any_field_have_different_keys_and_plain_ones_keep_theirs():
    call = {"id": "1", "type": "function", "function": {"name": "add", "arguments": "{}"}}
    turns = [
        {"role": "assistant", "content": ""},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "assistant", "content": None, "tool_calls": [call | {"id": "2"}]},
        {"role": "assistant", "content": "", "name": "other"},
        *({"role": "user", "content": [{"type": "text", "text": text}]} for text in "ab"),
    ]
    assert len({messages_key([turn]) for turn in turns}) == len(turns)
    assert messages_key([{"role": "user", "content": "Hi", "name": None}]) == text_key("user:2:Hi")


def test_a_files_name_or_a_number_is_no_context_and_a_column_is_named_as_it_is_written(load):
    for saved in (
        jsonl,
        lambda row: parquet_bytes([row]),
        lambda row: xlsx_bytes([list(row), list(row.values())]),
    ):
        dataset = load(saved(MILL | {"document": "mills.pdf", "paragraph": 3, "Editor's Notes": "Old."}))
        assert prompt(dataset) == "Who built it?"
        assert "columns document, Editor's Notes." in dataset.warnings[0]
    assert prompt(load(jsonl({"instruction": "Greet me.", "input": "<noinput>"}))) == "Greet me."
