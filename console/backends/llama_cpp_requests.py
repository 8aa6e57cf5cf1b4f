"""Words a request for llama-server, and its reply as a local model's."""

import json
from dataclasses import replace
from typing import Any

from console.backends.api_reply import ApiDelta, ApiFinish, choice_of, chosen_logprobs, delta_of
from console.backends.api_usage import count_in
from console.config.llama_cpp import SEEDS, LlamaCppSettings
from console.conversation import ReplyForm
from console.engine.turns import check_form, schema_of
from console.errors import CapabilityError, RequestError
from console.records import Delta, Drafts, Finish, Sampling

_OPENING, _CLOSING = "<think>", "</think>"


def for_the_server(sampling: Sampling, settings: LlamaCppSettings, context_tokens: int) -> Sampling:
    """What the OpenAI API has no field for goes in `extra`."""
    extra: dict[str, Any] = {
        # Only these, in the order of transformers. Others, such as top_k and min_p, are on by default, and a
        # GGUF file can bring defaults of its own.
        "samplers": ["penalties", "temperature", "top_p"],
        "mirostat": 0,
        "presence_penalty": 0,
        "frequency_penalty": 0,
        "repeat_penalty": sampling.repetition_penalty,
        "repeat_last_n": context_tokens,
        "cache_prompt": settings.prefix_caching is not False,
        "chat_template_kwargs": settings.chat_template_kwargs,
        "reasoning_format": "deepseek",
        # Unlike `logprobs`, this works beside tools.
        "n_probs": int(sampling.logprobs),
    }
    seed = None if sampling.seed is None else sampling.seed % SEEDS
    form = _form_for_the_server(sampling.form)
    return replace(sampling, repetition_penalty=1.0, logprobs=False, seed=seed, extra=extra, form=form)


def _form_for_the_server(form: ReplyForm) -> ReplyForm:
    check_form(form)
    if form.response_format:
        _check_schema(schema_of(form.response_format))
    if form.response_format and form.tools and form.tool_choice != "none":
        raise CapabilityError(
            "llama.cpp cannot offer tools and a response_format at once. Leave one out, or use backend: "
            "huggingface.",
            "response_format",
        )
    if not isinstance(choice := form.tool_choice, dict):
        return form
    # The server would take a named function for `auto`.
    named = tuple(tool for tool in form.tools if tool["function"]["name"] == choice["function"]["name"])
    return ReplyForm(named, "required", parallel_tool_calls=False)


def _check_schema(schema: Any) -> None:
    from console.graders.schemas import flaw_in

    if flaw := flaw_in(schema):
        raise RequestError(f"the schema cannot be used: {flaw}.")


class LocalReply:
    """Turns the `api` client's items into a local model's, whose text holds its thinking between marks."""

    def __init__(self, sampling: Sampling, speculates: bool) -> None:
        self._sampling, self._speculates = sampling, speculates
        self._logprobs: list[float] = []
        self._timings: Any = None
        self._thinking = False
        self._text = ""

    def read(self, item: Delta | Finish) -> Delta | Finish:
        assert isinstance(item, ApiDelta | ApiFinish)
        for chunk in item.chunks:
            self._logprobs += chosen_logprobs(choice_of(chunk))
            self._timings = chunk.get("timings") or self._timings
        return self._finish(item) if isinstance(item, ApiFinish) else self._delta(item)

    def _delta(self, delta: ApiDelta) -> Delta:
        sent = delta_of(delta.choice)
        text = thought = sent.get("reasoning_content") or ""
        if thought and not self._thinking:
            text, self._thinking = _OPENING + thought, True
        if self._thinking and (delta.text or sent.get("tool_calls")):
            text, self._thinking = text + _CLOSING, False
        self._text += delta.text
        return Delta(text + delta.text)

    def _finish(self, finish: ApiFinish) -> Finish:
        if finish.reason == "stop" and (broken := self._broken_promise(finish)):
            raise RequestError(
                f"llama.cpp did not enforce what the request asks: {broken}. Simplify the request, or use "
                "backend: huggingface."
            )
        drafted, accepted = (count_in(self._timings, name) or 0 for name in ("draft_n", "draft_n_accepted"))
        drafts = Drafts.of(drafted, accepted, 0, finish.usage.completion_tokens) if self._speculates else None
        logprobs = tuple(self._logprobs) if self._sampling.logprobs else None
        return Finish(
            finish.reason, finish.usage, drafts=drafts, logprobs=logprobs, tool_calls=finish.tool_calls
        )

    def _broken_promise(self, finish: Finish) -> str | None:
        """llama.cpp skips the keywords of a schema that it does not know, such as uniqueItems, in silence."""
        form = self._sampling.form
        strict = {
            tool["function"]["name"]: tool["function"]
            for tool in form.tools
            if tool["function"].get("strict")
        }
        promised = [
            (call.arguments, strict[call.name].get("parameters") or {})
            for call in finish.tool_calls
            if call.name in strict
        ]
        if form.response_format:
            promised.append((self._text, schema_of(form.response_format)))
        # The server does not say whether a stop string ended the reply, and one may cut anything short.
        may_be_cut = bool(self._sampling.stop)
        if form.tool_choice not in (None, "none") and not (finish.tool_calls or may_be_cut):
            return "the reply calls no tool"
        return next(filter(None, (_misfit(text, schema, may_be_cut) for text, schema in promised)), None)


def _misfit(text: str, schema: Any, may_be_cut: bool) -> str | None:
    from console.graders.schemas import broken_rule, flaw_in

    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None if may_be_cut else "the reply is not JSON"
    return flaw_in(schema) or broken_rule(value, schema)
