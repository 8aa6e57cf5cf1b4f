"""Wherever a reply keeps its final answer, every grader finds it there."""

import pytest

METALS = ("iron", "copper", "zinc", "tin")
# Each with its question's other fields, the right answer and a wrong one.
KINDS = {
    "choice": ({"gold": "B", "choices": METALS}, "B", "C"),
    "number": ({"gold": "42"}, "42", "17"),
    "math": ({"gold": "x+1"}, "x+1", "x+2"),
    "label": ({"gold": "spam", "among": ["spam", "ham", "ham"]}, "spam", "ham"),
    "text": ({"gold": "Lima"}, "Lima", "Quito"),
}
THINKING = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<Thought>", "</Thought>"),
    ("<reasoning>\n", "\n</reasoning>\n"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("analysis", "assistantfinal"),
    ("<unused94>thought\n", "<unused95>"),
    ("## Thinking\n", "\n## Final Response\n"),
    ("```thinking\n", "\n```\n"),
    ("Here is my thought process:\n", "\nHere is my response:\n"),
    ("Thinking...\n", "\n...done thinking.\n\n"),
    ('<details type="reasoning" done="true">', "</details>"),
]
SHAPES = [
    *(f"{opens}Maybe the answer is WRONG. No.{closes}RIGHT" for opens, closes in THINKING),
    "The answer is WRONG, or so it seems.</think>\n\nRIGHT",
    "RIGHT\n<reasoning>One might think that the answer is WRONG.</reasoning>",
    '{"answer": "RIGHT"}',
    '{"reasoning": "At first the answer is WRONG.", "final_answer": "RIGHT", "confidence": 0.9}',
    '{"answer": "RIGHT", "explanation": "Some say the answer is WRONG."}',
    'Here you are:\n```json\n{\n  "Answer": "RIGHT",\n  "steps": 3\n}\n```\nI hope that helps.',
    "{'answer': 'RIGHT', 'sure': True}",
    '{"result": {"value": "RIGHT"}, "confidence": 0.5}',
    '{"my_pick": "RIGHT", "confidence": 0.5}',
    '{"answer": ["RIGHT"]}',
    '{"答案": "RIGHT", "解释": "WRONG"}',
    "<antwort>RIGHT</antwort> WRONG",
    '[{"answer": "RIGHT"}]',
    '<think>{"answer": "WRONG"}</think><answer>{"answer": "RIGHT"}</answer>',
    "It is not WRONG.\n<answer>RIGHT</answer>\nThat took 3 steps.",
    "<final_answer>\nRIGHT\n</final_answer>",
    "I must reply in <answer></answer> tags. <answer>RIGHT</answer>",
    "Let me see, WRONG? <answer>RIGHT",
    "[ANSWER]RIGHT[/ANSWER]",
    "<output>RIGHT</output>",
    "Hmm, WRONG? <|begin_of_box|>RIGHT<|end_of_box|>",
    "RIGHT<|im_end|>",
    'The answer is RIGHT.\n```python\nd = {"result": "WRONG"}\n```',
    "Not WRONG. So \\boxed{RIGHT}",
    "Let me see. **Final Answer:** RIGHT",
    *(
        f"WRONG? {wording}"
        for wording in (
            *("Die richtige Antwort lautet RIGHT.", "La bonne réponse est RIGHT.", "Réponse : RIGHT"),
            *("La respuesta correcta es RIGHT.", "A resposta é RIGHT.", "La risposta è RIGHT."),
            *("Het antwoord is RIGHT.", "Правильный ответ: RIGHT", "Ответ — RIGHT.", "Cevap: RIGHT"),
            *(
                "答案是RIGHT。",
                "正确答案为：RIGHT",
                "答案：RIGHT",
                "正解はRIGHTです。",
                "정답은 RIGHT 입니다.",
            ),
            *("الإجابة الصحيحة هي RIGHT", "उत्तर: RIGHT", "Đáp án là RIGHT.", "Jawabannya adalah RIGHT."),
        )
    ),
    "Answer: RIGHT\n\nFrage: Noch eine?\nAntwort: WRONG",
    "答案是RIGHT。\n\n问题：还有呢？\n答案是WRONG。",
]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_final_answer_is_graded_and_no_other(shape, graded):
    for kind, (question, right, wrong) in KINDS.items():
        for final, other, status in ((right, wrong, "correct"), (wrong, right, "wrong")):
            reply = shape.replace("RIGHT", final).replace("WRONG", other)
            assert graded(reply, **question).status == status, (kind, reply)


@pytest.mark.parametrize("opens", [opens for opens, _ in THINKING])
def test_a_guess_in_unfinished_thinking_is_no_answer(opens, graded):
    for question, right, _ in KINDS.values():
        assert (
            graded(f"{opens}The answer is {right}. But wait", **question, finish="length").status
            == "truncated"
        )


def test_json_that_is_cut_off_after_its_answer_has_one(graded):
    assert graded('{"answer": 42, "why": "because 6 and', "42", finish="length").status == "correct"
    assert graded('{"answer": 42', "42", finish="length").status == "truncated"


def test_json_keeps_latex_and_escapes(graded):
    assert graded(r'{"answer": "\frac{1}{2}"}', "0.5").status == "correct"
    assert graded(r'{"answer": "\\frac{1}{2}"}', "0.5").status == "correct"
    assert graded(r'{"answer": "\u6771\u4eac"}', "東京").status == "correct"
    assert graded('{"answer": null, "confidence": 0}', "0").status == "unparsed"


def test_a_gold_answer_in_json_is_compared_whole(graded):
    assert graded('{"answer": "Lima", "n": 2}', '{"answer": "Lima", "n": 2}').status == "correct"
    assert graded('{"answer": "Lima", "n": 3}', '{"answer": "Lima", "n": 2}').status == "wrong"


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        *(
            (reply, "B")
            for reply in ("Ｂ", "答案是（Ｂ）。", "故选B。", "我选择B", "B是正确答案。", "选项B正确。")
        ),
        *(
            (reply, "B")
            for reply in ("A项错误，B项正确。", "A不对，B对的。", "答えはBです。", "Bが正しいです。")
        ),
        *(
            (reply, "B")
            for reply in ("정답은 B입니다.", "सही उत्तर B है।", "Правильный ответ B.", "Ich wähle B.")
        ),
        *(
            (reply, "B")
            for reply in ("C ist falsch, B ist richtig.", "La respuesta es la B.", "I'd go with B.")
        ),
        *(
            (reply, "B")
            for reply in ("A resposta é a letra B.", "La réponse est l'option B.", "The best choice is B")
        ),
        *(
            (reply, "B")
            for reply in ("It conducts.\nIt is soft.\n\n**B**", "Tin is soft.\nIt bends.\nB. copper")
        ),
        *((reply, "B") for reply in ("Ответ: Б", "الإجابة: ب", "คำตอบคือข้อ B")),
        ("The answer is B. I would not pick C.", "B"),
        ("The answer is B. Many students choose C.", "B"),
        ("Answer: B\n\nThe rest:\nD. tin", "B"),
        *((reply, None) for reply in ("答案是A或B", "A项不对。", "Die Antwort ist nicht B.", "A\nB\nC\nD")),
        *((reply, None) for reply in ("B oder C", "不选B。", "Pick a metal.", "A, B, C or D")),
    ],
)
def test_an_option_is_picked_in_any_language(reply, letter, graded):
    assert graded(reply, "B", choices=METALS).prediction == letter


def test_options_that_differ_only_in_a_sign_are_not_confused(graded):
    assert graded("It comes to -2.", "A", choices=("2", "-2", "3")).status != "correct"
