"""A model's chat template, with the variables that a job gives it and a date that does not move."""

import inspect
import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from transformers.utils.chat_template_utils import _get_template_variables

from console.errors import BackendError, RequestError
from console.records import Message
from console.text import nearest

# Cached answers depend on it, so it never changes. It is later than the common models' knowledge.
BENCHMARK_DATE = datetime(2026, 1, 1, 12)

# What transformers itself gives every template, beside the arguments of apply_chat_template.
_GIVEN_NAMES = frozenset({"self", "messages", "conversations", "strftime_now", "raise_exception"})


class ChatTemplate:
    def __init__(self, tokenizer: Any, variables: Mapping[str, Any]) -> None:
        self._tokenizer, self._variables = tokenizer, dict(variables)
        self._source: str = tokenizer.get_chat_template()
        self._dated_source = _at_benchmark_date(self._source)
        # A model may have a second template for requests with tools.
        self._tool_source: str = tokenizer.get_chat_template(tools=[{}])

    def render(self, messages: list[Message], live: bool = False, tools: Sequence[Any] = ()) -> str:
        """The prompt, up to where the reply starts. Only a `live` one is told today's date."""
        if tools:
            source = self._tool_source if live else _at_benchmark_date(self._tool_source)
            return self._render(messages, source, self._variables | {"tools": list(tools)})
        return self._render(messages, self._source if live else self._dated_source, self._variables)

    def mentions(self, text: str) -> bool:
        return text in self._source

    def check(self, model: str, sample: list[Message]) -> list[str]:
        """Refuse variables that cannot work, and return a warning for each that does nothing to `sample`."""
        if not self._variables:
            return []
        self._require_known_names(model)
        try:
            prompt = self.render(sample)
        except RequestError as error:
            raise BackendError(f"with these chat_template_kwargs, {error}. Check their values.") from error
        return [
            f"chat_template_kwargs.{name} does not change a simple prompt. Either its value is the "
            "template's default, or the template uses it only with other messages or settings."
            for name in self._variables
            if not self._matters(name, sample, prompt)
        ]

    def _require_known_names(self, model: str) -> None:
        reserved = _GIVEN_NAMES | inspect.signature(self._tokenizer.apply_chat_template).parameters.keys()
        # The function is private to transformers, but only its parser knows the tags that it adds to Jinja.
        read = _get_template_variables(self._source) - reserved
        for name in self._variables:
            if name in reserved:
                raise BackendError(
                    f"chat_template_kwargs cannot hold {name}, because transformers uses that name itself "
                    "when it applies a template. Remove it."
                )
            if name not in read:
                others = sorted(read - self._tokenizer.special_tokens_map.keys())
                raise BackendError(
                    f"chat_template_kwargs has {name}, which the chat template of {model} never reads. "
                    + _advice(name, others)
                )

    def _matters(self, name: str, sample: list[Message], prompt: str) -> bool:
        """Whether the prompt differs without the variable, or with a switch the other way."""
        trials = [{key: value for key, value in self._variables.items() if key != name}]
        if isinstance(value := self._variables[name], bool):
            trials.append(self._variables | {name: not value})
        try:
            return any(self._render(sample, self._dated_source, trial) != prompt for trial in trials)
        except RequestError:
            return True

    def _render(self, messages: list[Message], source: str, variables: dict[str, Any]) -> str:
        try:
            text: str = self._tokenizer.apply_chat_template(
                messages, chat_template=source, add_generation_prompt=True, tokenize=False, **variables
            )
        except Exception as error:  # A template is a program, and can fail with any of Python's errors.
            raise RequestError(f"the model's chat template refuses these messages: {error}") from error
        return text


def _advice(name: str, choices: list[str]) -> str:
    if match := nearest(name, choices, cutoff=0.6):
        return f"Did you mean {match}?"
    return f"Remove it. The template's variables are {', '.join(choices)}." if choices else "Remove it."


def _at_benchmark_date(source: str) -> str:
    """Put a macro ahead of the template, which hides transformers' `strftime_now` and gives the fixed date.

    A Python function cannot do that, because transformers lets only plain data into a template.
    """
    if "strftime_now" not in source:
        return source
    directives = sorted(set(re.findall(r"%[-_0^]?[a-zA-Z]", source)))
    filters = "".join(
        f" | replace({json.dumps(one)}, {json.dumps(BENCHMARK_DATE.strftime(one))})" for one in directives
    )
    # Jinja drops the line break that follows a tag, so the macro adds nothing to the prompt.
    return "{% macro strftime_now(format) %}{{ format" + filters + " }}{% endmacro %}\n" + source
