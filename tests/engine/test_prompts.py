"""What the chat template is given, and what a reply keeps of the model's thinking marks."""

import json
import shutil
from datetime import datetime
from pathlib import Path

import pytest
from transformers import AutoConfig, AutoTokenizer

from console.engine.chat import Prompter, TextStream, load_tokenizer, template_warnings
from console.engine.checkpoint import Checkpoint
from console.engine.thinking import MARKS
from console.errors import BackendError, RequestError
from tests.support.models import THINKING_TEMPLATE, TURNS, byte_tokenizer, user

CHECKPOINT = Checkpoint("org/model", Path("/nowhere"))


def tokenizer_with(template):
    tokenizer = byte_tokenizer()
    tokenizer.chat_template = template
    return tokenizer


def prompt_text(tokenizer, messages, live=False, **variables):
    return tokenizer.decode(Prompter(tokenizer, variables).prompt(messages, None, live).tokens)


@pytest.mark.parametrize(
    ("template", "question", "mark"),
    [
        (TURNS + "<think>\n", "Hi", "<think>"),
        (TURNS + "<think>\nOkay, so", "Hi", "<think>"),
        (TURNS + "<think>", "What is </think>?", "<think>"),
        (TURNS + "<think>", "k>", "<think>"),
        (TURNS + "[THINK]", "Hi", "[THINK]"),
        (TURNS + "<thought>\n", "Hi", "<thought>"),
        (TURNS + "<think>\n\n</think>\n\n", "Hi", ""),
        (TURNS, "Explain <think>", ""),
        ("Begin with <think>. " + TURNS, "Hi", ""),
        ("{{ messages[0].content[:2] }}<think>", "Hi", "<think>"),
        (None, "Question: why? <think>\n", "<think>"),
        (None, "What does <think> mean?", ""),
    ],
)
def test_a_block_is_open_only_if_the_template_leaves_it_so(template, question, mark):
    assert Prompter(tokenizer_with(template)).prompt(user(question), None).thinking_mark == mark


def streamed(tokenizer, text, stop=()):
    stream, pieces = TextStream(tokenizer, stop), []
    for token in tokenizer.encode(text):
        pieces.append(stream.push(token))
        if stream.stopped:
            return "".join(pieces)
    return "".join(pieces) + stream.push(None, last=True)


@pytest.mark.parametrize(("opening", "closing"), MARKS.items())
def test_marks_that_are_special_tokens_stay_and_other_special_tokens_go(opening, closing):
    tokenizer = byte_tokenizer()
    tokenizer.add_tokens([opening, closing, "<pad>"], special_tokens=True)
    assert streamed(tokenizer, f"{opening}é<pad>{closing}4<end>") == f"{opening}é{closing}4"
    assert streamed(tokenizer, f"{opening}a{closing}4", (closing,)) == f"{opening}a"


def test_a_mark_of_several_special_tokens_stays_only_for_a_tokenizer_that_has_its_start():
    reply = "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>4"
    harmony, other = byte_tokenizer(), byte_tokenizer()
    harmony.add_tokens(["<|channel|>", "<|message|>", "<|end|>", "<|start|>"], special_tokens=True)
    other.add_tokens(["<|end|>"], special_tokens=True)
    assert (streamed(harmony, reply), streamed(other, "4<|end|>")) == (reply, "4")


def test_a_long_stop_string_is_never_taken_apart():
    class Whole(str):
        def __getitem__(self, place):
            raise AssertionError("slicing it for every token takes quadratic time")

    assert streamed(byte_tokenizer(), "aaab aa", (Whole("a" * 1_000_000),)) == "aaab aa"


def test_variables_reach_the_template():
    tokenizer = tokenizer_with(THINKING_TEMPLATE)
    assert prompt_text(tokenizer, user("Hi")).endswith("assistant:<think>")
    assert prompt_text(tokenizer, user("Hi"), enable_thinking=False).endswith("<think></think>")


@pytest.mark.parametrize(
    ("template", "variables", "message"),
    [
        (THINKING_TEMPLATE, {"enable_thinkin": False}, "never reads. Did you mean enable_thinking?"),
        (THINKING_TEMPLATE, {"effort": "low"}, "The template's variables are enable_thinking."),
        (TURNS, {"m": 1}, "never reads. Remove it."),
        (None, {"enable_thinking": False}, "has no chat template"),
        (TURNS + "{{ 'a' + effort }}", {"effort": 3}, "Check their values"),
        *(
            (TURNS + "{{ " + name + " }}", {name: True}, f"cannot hold {name}")
            for name in ("tokenize", "chat_template", "add_generation_prompt", "messages", "tools", "self")
        ),
    ],
)
def test_a_variable_that_cannot_work_is_refused(template, variables, message):
    with pytest.raises(BackendError, match=message):
        Prompter(tokenizer_with(template), variables).check(CHECKPOINT, user("Hi"))


@pytest.mark.parametrize(("value", "warns"), [(False, False), (True, False), ("false", True)])
def test_a_value_that_changes_nothing_gets_a_warning_unless_it_is_a_working_switch(value, warns):
    prompter = Prompter(tokenizer_with(THINKING_TEMPLATE), {"enable_thinking": value})
    assert bool(prompter.check(CHECKPOINT, user("Hi"))) == warns


def test_a_template_that_fails_in_python_fails_only_the_request():
    with pytest.raises(RequestError, match="chat template refuses"):
        prompt_text(tokenizer_with("{{ messages[0].content + 1 }}"), user("Hi"))


@pytest.mark.parametrize("start", ["", "\n", "  "])
def test_only_a_live_request_is_told_todays_date(start):
    source = start + "{% if strftime_now is defined %}{{ 'On ' + strftime_now('%a %d %B %Y') }}{% endif %}"
    tokenizer, before = tokenizer_with(source), datetime.now()
    live, kept = prompt_text(tokenizer, user("Hi"), live=True), start.strip(" ")
    assert live in {f"{kept}On {day:%a %d %B %Y}" for day in (before, datetime.now())}
    assert prompt_text(tokenizer, user("Hi")) == f"{kept}On Thu 01 January 2026"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "switch", "date"),
    [
        ("HuggingFaceTB/SmolLM3-3B", {"enable_thinking": False}, "01 January 2026"),
        ("ibm-granite/granite-3.3-2b-instruct", {"thinking": True}, "January 01, 2026"),
    ],
)
def test_published_templates(model, switch, date):
    tokenizer = AutoTokenizer.from_pretrained(model)
    prompter = Prompter(tokenizer, switch)
    assert prompter.check(CHECKPOINT, user("Hi")) == []
    assert prompt_text(tokenizer, user("Hi")) != prompt_text(tokenizer, user("Hi"), **switch)
    assert date in prompt_text(tokenizer, user("Hi"))
    # Both mention the marks in their instructions, and leave no block open.
    assert [one.prompt(user("Hi"), None).thinking_mark for one in (prompter, Prompter(tokenizer))] == ["", ""]


def test_a_template_in_a_processors_file_is_found(tmp_path):
    AutoConfig.for_model("llama").save_pretrained(tmp_path)
    tokenizer_with(None).save_pretrained(tmp_path)
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": TURNS}))
    assert load_tokenizer(Checkpoint("model", tmp_path)).chat_template == TURNS


@pytest.mark.vllm
def test_a_mistral_model_keeps_its_template_where_mistral_common_is_installed(tmp_path):
    import mistral_common

    shutil.copy(
        Path(mistral_common.__file__).with_name("data") / "tekken_240911.json", tmp_path / "tekken.json"
    )
    AutoConfig.for_model("mistral").save_pretrained(tmp_path)
    checkpoint = Checkpoint("model", tmp_path)
    assert "Mistral's own tokenizer" in template_warnings(load_tokenizer(checkpoint), checkpoint)[0]
    byte_tokenizer().save_pretrained(tmp_path)
    assert prompt_text(load_tokenizer(checkpoint), user("Hi")) == "user: Hi\nassistant:"
