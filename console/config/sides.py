"""The settings of one side, edge or cloud: a model for each backend."""

import json
import os
import re
from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import quote, urlsplit, urlunsplit

from pydantic import (
    Field,
    JsonValue,
    SerializationInfo,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from console.config.base import Choice, Device, Neutral, NotIdentity
from console.config.price import AUTO, ListPrice, is_auto, no_list_price
from console.config.price import Price as Price
from console.config.speculation import OwnSpeculation, Speculation
from console.records import Message, Question, Role, Sampling

OPENAI_URL = "https://api.openai.com/v1"
OPENAI_KEY_ENV = "OPENAI_API_KEY"
UNSET_ADDRESS = "http://unset.invalid/{}"
"""Stands for an address whose variable is not set. Cached answers need none, so only the plan refuses it."""
MAX_CONCURRENCY = 1024
_SHORTEST_SECRET = 12
_KEY_LIKE = re.compile(r"(?<![A-Za-z0-9])(sk-|gsk_|hf_|xai-|AIza)[\w-]{20,}")

Concurrency = Annotated[
    int, Field(ge=1, le=MAX_CONCURRENCY), NotIdentity("changes timings, not text", affects_timing=True)
]


class SideSettings(Choice):
    """Other code asks the class variables and properties here what a backend can do, and never which one it is.

    They are not fields, so they are no part of a job file or of the cache key.
    """

    packages: ClassVar[dict[str, str]] = {}
    """What it needs installed: each module, with the name that people know it by."""
    loads_model: ClassVar[bool] = False
    uses_own_engine: ClassVar[bool] = False
    starts_processes: ClassVar[bool] = False
    always_has_logprobs: ClassVar[bool] = False
    forwards_unknown_fields: ClassVar[bool] = False
    """Whether a request's tools, images and other fields reach the model as the client sent them."""
    lowest_temperature: ClassVar[float] = 0.0
    """The lowest above 0 that it honours."""

    backend: str
    """What runs the model."""
    model: str = Field(min_length=1)
    """The model's name: on the Hugging Face hub or as a folder for a local backend, or as the API knows it."""
    system_prompt: Annotated[str | None, Neutral(None)] = Field(None, min_length=1)
    """Sent ahead of every question. Unset, the model's own default applies."""
    temperature: Annotated[float, Neutral(0.0)] = Field(0.0, ge=0)
    """0 is greedy; above that, tokens are sampled."""
    top_p: Annotated[float, Neutral(1.0)] = Field(1.0, gt=0, le=1)
    """Sample only from the likeliest tokens that together hold this much probability."""
    max_tokens: int = Field(256, ge=1, le=1_000_000)
    """The most tokens in one reply."""
    stop: Annotated[tuple[Annotated[str, Field(min_length=1)], ...], Neutral([])] = ()
    """A reply ends just before the first of these strings. In double quotes, `\\n` is a new line."""
    use_cache: Annotated[bool, NotIdentity("says whether to read the cache")] = True
    """Reuse stored answers. When false, every answer is generated again, and still stored."""
    concurrency: Concurrency = 1
    """Requests in flight at once. A local model answers them in one batch."""
    price: Annotated[Price | None, NotIdentity("is applied to token counts afterwards")] = None
    """USD per million tokens, as `{input: 0.15, output: 0.60}`, or `auto`, the list price. Unset, cost is n/a."""
    max_cost_usd: Annotated[float | None, NotIdentity("decides only when to stop")] = Field(None, gt=0)
    """A run, or a gateway's use of this side, stops before it can spend more than this. It needs `price`."""

    @model_validator(mode="before")
    @classmethod
    def _auto_is_the_list_price(cls, values: Any) -> Any:
        if not (isinstance(values, dict) and is_auto(values.get("price"))):
            return values
        unpriced = cls.model_validate(values | {"price": None, "max_cost_usd": None})
        try:
            return values | {"price": unpriced._look_up_price()}
        except LookupError as error:
            raise no_list_price(error) from None

    def _look_up_price(self) -> ListPrice:
        if self.address is None or self.on_this_machine:
            raise LookupError(
                "the model or its server is on this machine, and only providers have list prices"
            )
        # Imported here because the table takes a fifth of a second to load.
        from console.config.price_table import list_price

        return list_price(self.address, self.model, getattr(self, "extra_body", {}))

    @field_serializer("price")
    def _price_as_data(self, price: Price | None, info: SerializationInfo) -> Any:
        """A dump of only what the job wrote, such as a policy file, keeps `auto`. A full one has the rates."""
        if isinstance(price, ListPrice) and info.exclude_unset:
            return AUTO
        left_out: dict[str, Any] = {
            "exclude_unset": info.exclude_unset,
            "exclude_defaults": info.exclude_defaults,
        }
        return price and price.model_dump(include=set(Price.model_fields), **left_out)

    @field_validator("max_cost_usd")
    @classmethod
    def _has_a_price(cls, value: float | None, info: ValidationInfo) -> float | None:
        if value is not None and not info.data.get("price"):
            raise ValueError("needs a price to count by, such as `price: {input: 0.15, output: 0.60}`")
        return value

    @field_validator("stop", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("stop")
    @classmethod
    def _in_one_order(cls, value: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(set(value)))

    @property
    def sampling(self) -> Sampling:
        return Sampling(**{name: value for name, value in self if name in Sampling.__dataclass_fields__})

    def messages(self, question: Question) -> list[Message]:
        return self.with_system_prompt(question.messages)

    def with_system_prompt(self, messages: list[Message]) -> list[Message]:
        if not self.system_prompt or any(one["role"] in ("system", "developer") for one in messages):
            return messages
        return [{"role": "system", "content": self.system_prompt}, *messages]

    def prompt_bytes(self, question: Question) -> int:
        if not (conversation := question.conversation):
            return sum(len(message["content"].encode()) for message in self.messages(question))
        # As JSON, so that the calls count, and each turn has room for the template's own tokens.
        turns = json.dumps(self.messages(question), ensure_ascii=False)
        return len((turns + conversation.form.to_json()).encode())

    def without_key(self, text: str, shortest: int = _SHORTEST_SECRET) -> str:
        """A key that is shorter is a stand-in, such as `ollama`, which a reply may hold in its own right."""
        key = self.key() or ""
        return (
            text.replace(key, "[key]").replace(quote(key, safe=""), "[key]") if len(key) >= shortest else text
        )

    def key(self) -> str | None:
        return None

    @property
    def checkpoints(self) -> dict[str, str]:
        """What this machine loads for the side, by the field that names it."""
        return {}

    @property
    def speculation_method(self) -> str | None:
        return None

    @property
    def address(self) -> str | None:
        """The URL of the server that answers, if the model is behind one."""
        return None

    @property
    def on_this_machine(self) -> bool:
        return self.address is None or is_loopback(self.address)

    @property
    def list_price(self) -> ListPrice | None:
        return self.price if isinstance(self.price, ListPrice) else None

    def is_free(self, side: Role) -> bool:
        """Without a price, only an edge or a judge on this machine costs nothing. Others are unknown bills."""
        return self.price is None and side != "cloud" and self.on_this_machine

    def cost_is_upper_bound(self, cached_tokens: int) -> bool:
        """A local engine reuses prompt tokens too, but no provider takes anything off for that."""
        return self.price is not None and self.price.overstates(cached_tokens if self.address else 0)

    @property
    def spans_machines(self) -> bool:
        return False

    @property
    def retries(self) -> int:
        return 0


class LocalSettings(SideSettings):
    """A model that this machine loads."""

    loads_model = always_has_logprobs = True

    speculation: Speculation
    repetition_penalty: Annotated[float, Neutral(1.0)] = Field(1.0, gt=0)
    """Above 1, tokens already in the prompt or the reply become less likely."""
    seed: Annotated[int, Neutral(0)] = Field(0, ge=0, lt=2**63)
    """Fixes the sampled tokens, whatever else is in the batch."""
    dtype: Annotated[Literal["auto", "float32", "float16", "bfloat16"], Neutral("auto")] = "auto"
    """The arithmetic. `auto` is float32 on a CPU, and on a GPU 16-bit unless the model overflows in it."""
    prefix_caching: Annotated[bool | None, Neutral(None)] = None
    """Compute a prefix that prompts share only once. Unset, it is on wherever the model allows it."""
    revision: Annotated[str | None, Neutral(None)] = Field(None, min_length=1)
    """A branch, tag or commit of the hub model. Unset, it is `main` as first downloaded."""
    trust_remote_code: Annotated[bool, Neutral(False)] = False
    """Allow Python code that ships with the model to run on this machine."""
    chat_template_kwargs: Annotated[dict[str, JsonValue], Neutral({})] = Field(default_factory=dict)
    """Variables for the model's chat template, such as `{enable_thinking: false}`."""

    @property
    def checkpoints(self) -> dict[str, str]:
        draft = self.speculation.draft_model
        return {"model": self.model} | ({"speculation.draft_model": draft} if draft else {})

    @property
    def speculation_method(self) -> str | None:
        return None if self.speculation.method == "none" else self.speculation.method

    def inapplicable(self) -> dict[str, str]:
        return {f"speculation.{name}": why for name, why in self.speculation.inapplicable().items()}


class HuggingFaceSettings(LocalSettings):
    summary = "A transformers model on this machine's CPU, CUDA or MPS device."
    packages: ClassVar[dict[str, str]] = {"torch": "torch", "transformers": "transformers"}
    uses_own_engine = True
    refusals: ClassVar[dict[str, str]] = {
        "cuda_graphs": "it captures no CUDA graphs, and backend: vllm does",
    }

    backend: Literal["huggingface"] = "huggingface"
    speculation: OwnSpeculation = Field(default_factory=OwnSpeculation)
    """Speculative decoding, as `{method: ngram}`. The text stays the model's own."""
    device: Annotated[Device, NotIdentity("is recorded with each answer", affects_timing=True)] = "auto"
    """`cpu`, `cuda`, `cuda:N` or `mps`. `auto` takes the fastest there is."""


def _holds_a_key(text: str) -> bool:
    """One of a well-known shape, or one that the environment has."""
    named = (
        value.strip() for name, value in os.environ.items() if name.endswith(("_KEY", "_TOKEN", "_SECRET"))
    )
    return bool(_KEY_LIKE.search(text)) or any(len(key) >= _SHORTEST_SECRET and key in text for key in named)


def is_loopback(url: str) -> bool:
    try:
        return bool(re.fullmatch(r"localhost|::1|127(\.\d{1,3}){3}", urlsplit(url).hostname or ""))
    except ValueError:
        return False


def default_base_url() -> str:
    return os.environ.get("OPENAI_BASE_URL") or OPENAI_URL


# What the backend itself puts in a request, and what would change the shape of the reply.
_OWN_REQUEST_FIELDS = frozenset(
    {"model", "messages", "temperature", "top_p", "max_tokens", "max_completion_tokens", "stop", "seed"}
    | {"stream", "stream_options", "n"}
)


class ApiSettings(SideSettings):
    summary = "Any OpenAI-compatible server, remote or on this machine."
    packages: ClassVar[dict[str, str]] = {"openai": "openai", "aiohttp": "aiohttp"}
    forwards_unknown_fields = True
    refusals: ClassVar[dict[str, str]] = {
        "speculation": "speculation is up to the server, and no request can switch it on",
        "cuda_graphs": "CUDA graphs are up to the server, and no request can switch them on",
        "repetition_penalty": "the OpenAI API has no such field, and a server would ignore or reject it. "
        "If yours has one, as vLLM does, send it with `extra_body: {repetition_penalty: 1.1}`",
    }

    backend: Literal["api"] = "api"
    concurrency: Concurrency = 8
    """Requests in flight at once."""
    base_url: str = Field(default_factory=default_base_url, validate_default=True)
    """The server's address, usually ending in `/v1`. Unset, it is OPENAI_BASE_URL, else OpenAI's."""
    api_key_env: Annotated[str | None, NotIdentity("says who pays, not what is answered")] = None
    """The name of the variable that holds the key. Unset, OPENAI_API_KEY goes to the default address only."""
    api_version: Annotated[str | None, Neutral(None)] = Field(None, pattern=r"^[\w.-]{1,24}$")
    """For an Azure OpenAI deployment's own address, such as `2024-10-21`. The key then goes as Azure wants it."""
    seed: Annotated[int | None, Neutral(None)] = Field(None, ge=0, lt=2**63)
    """Sent to the server, which may or may not sample reproducibly."""
    timeout_s: Annotated[float, NotIdentity("decides only when to give up")] = Field(120.0, gt=0, le=86_400)
    """Seconds without a chunk from the server before an attempt is abandoned."""
    max_retries: Annotated[int, NotIdentity("decides only when to give up")] = Field(4, ge=0, le=100)
    """Further attempts after a transient fault."""
    extra_body: Annotated[dict[str, JsonValue], Neutral({})] = Field(default_factory=dict)
    """More fields for each request, sent as written. Only the server knows whether it honours them."""

    @field_validator("base_url")
    @classmethod
    def _plain_address(cls, value: str) -> str:
        # The address is stored and shown, so it may hold no secret, and no message here repeats it.
        try:
            url = urlsplit(value.strip())
            valid = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
        except ValueError:
            valid = False
        if not valid or re.search(r"\s", url.netloc):
            raise ValueError("should be an address such as http://127.0.0.1:8000/v1")
        if "api-version=" in url.query:
            raise ValueError("may hold no query. Put Azure's api-version in api_version")
        if "@" in url.netloc or url.query or url.fragment or _holds_a_key(value):
            raise ValueError(
                "may hold no login, query or key. Put the key in a variable and name it in api_key_env"
            )
        path = url.path.rstrip("/").removesuffix("/chat/completions")
        return urlunsplit((url.scheme, url.netloc.lower(), path, "", ""))

    @field_validator("api_key_env")
    @classmethod
    def _a_name_not_a_key(cls, value: str | None) -> str | None:
        # Some keys (gsk_..., hf_...) are valid variable names, but no name is that long and in mixed case.
        if value is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]\w{0,23}", value, re.ASCII):
            raise ValueError(
                "should be the name of an environment variable, such as OPENAI_API_KEY, not a key"
            )
        return value

    @field_validator("extra_body")
    @classmethod
    def _no_own_fields(cls, value: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if clashes := sorted(_OWN_REQUEST_FIELDS & value.keys()):
            raise ValueError(f"cannot hold {', '.join(clashes)}, which the backend sets from the job")
        if _holds_a_key(str(value)):
            raise ValueError(
                "holds a key, and would be stored. Put that in a variable, and name it in api_key_env"
            )
        return value

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).netloc

    @property
    def address(self) -> str:
        return self.base_url

    @property
    def retries(self) -> int:
        return self.max_retries

    @property
    def key_env(self) -> str | None:
        """The variable to read the key from. OpenAI's key goes to no host that it was not paired with."""
        if self.api_key_env:
            return self.api_key_env
        default = urlsplit(default_base_url().strip().lower())
        paired = (urlsplit(self.base_url).scheme, self.host) == (default.scheme, default.netloc)
        return OPENAI_KEY_ENV if paired else None

    def key(self) -> str | None:
        return (os.environ.get(self.key_env, "").strip() or None) if self.key_env else None
