"""The settings of speculative decoding: what both local backends share, and what each adds."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, ValidationInfo, field_validator

from console.config.base import Neutral, Settings

MOST_DRAFT_TOKENS = 64
VLLM_DRAFT_TOKENS = 3
NEED_A_CHECKPOINT = ("draft_model", "eagle", "medusa")
TRAINING_FILE = "training.json"
"""In a head that `train-draft` wrote: how it did, and the keys of the questions that it was trained on."""


class Speculation(Settings):
    method: Annotated[
        Literal["none", "ngram", "draft_model", "eagle", "medusa", "lookahead"], Neutral("none")
    ] = "none"
    """What drafts the tokens that the model then checks. EAGLE's version is told from its checkpoint."""
    draft_model: Annotated[str | None, Neutral(None)] = Field(None, min_length=1)
    """The hub name or folder of the draft model, or of the EAGLE or Medusa head."""

    def inapplicable(self) -> dict[str, str]:
        if self.draft_model and not self.uses(self.method, "draft_model"):
            return {"draft_model": self._only(NEED_A_CHECKPOINT, "load one")}
        return {}

    @staticmethod
    def uses(method: str, name: str) -> bool:
        """Whether a method has any use for a field."""
        if name in ("draft_model", "with_lookup"):
            return method in NEED_A_CHECKPOINT
        return name == "method" or (method != "none" if name == "num_tokens" else method == "lookahead")

    @property
    def label(self) -> str:
        own = self.model_dump(exclude={"method", "draft_model"}, exclude_defaults=True)
        extras = ("+ lookup" if name == "with_lookup" else f"{name}={value}" for name, value in own.items())
        return " ".join([self.method, *extras])

    def _only(self, methods: tuple[str, ...], do: str) -> str:
        return f"speculation.method is {self.method}, and only {', '.join(methods)} {do}"


def auto_or_a_count(value: Any) -> int | str:
    text = str(value).strip().lower().removesuffix(".0")
    if text != "auto" and not (text.isdecimal() and 1 <= int(text) <= MOST_DRAFT_TOKENS):
        raise ValueError(f"should be auto, or a whole number from 1 to {MOST_DRAFT_TOKENS}")
    return text if text == "auto" else int(text)


_NOTHING_DRAFTED = {"num_tokens": "speculation.method is none, so nothing is drafted"}


class OwnSpeculation(Speculation):
    """On our own engine."""

    num_tokens: Annotated[int | Literal["auto"], Neutral("auto")] = "auto"
    """Drafted tokens that each pass checks, as a tree. `auto` takes as many as pay for themselves, or none."""
    with_lookup: Annotated[bool, Neutral(False)] = False
    """Let `ngram`'s guesses share the tree with those of a draft model or head."""
    window: Annotated[int | None, Neutral(None)] = Field(None, ge=1, le=64)
    """Lookahead's W: positions that it iterates at once. Unset, it is 2 on a CPU and 7 on a GPU."""
    ngram_size: Annotated[int | None, Neutral(None)] = Field(None, ge=3, le=16)
    """Lookahead's N: the length of its n-grams. Unset, it is 4 on a CPU and 5 on a GPU."""
    guesses: Annotated[int | None, Neutral(None)] = Field(None, ge=1, le=64)
    """Lookahead's G: n-grams kept for each first token. Unset, it is 5 on a CPU and 7 on a GPU."""

    @field_validator("num_tokens", mode="before")
    @classmethod
    def _auto_or_a_count(cls, value: Any) -> Any:
        return auto_or_a_count(value)

    def inapplicable(self) -> dict[str, str]:
        reasons = super().inapplicable()
        if self.num_tokens != "auto" and self.method == "none":
            reasons |= _NOTHING_DRAFTED
        if self.with_lookup and not self.uses(self.method, "with_lookup"):
            reasons["with_lookup"] = self._only(NEED_A_CHECKPOINT, "share their tree")
        for name in ("window", "ngram_size", "guesses"):
            if getattr(self, name) and not self.uses(self.method, name):
                reasons[name] = self._only(("lookahead",), "has one")
        return reasons


class VllmSpeculation(Speculation):
    unavailable: ClassVar[dict[str, str]] = {
        "lookahead": "vLLM has no lookahead decoding. Use backend: huggingface, which has, or ngram."
    }

    num_tokens: Annotated[int | None, Neutral(None)] = Field(
        None, ge=1, le=MOST_DRAFT_TOKENS, validate_default=True
    )
    """Tokens drafted for each pass, as a chain. Unset, it is 3."""

    @field_validator("num_tokens", mode="before")
    @classmethod
    def _a_fixed_number(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, str) and value.lower() == "auto":
            raise ValueError(
                f"vLLM cannot size drafts as it goes. Give a number, such as {VLLM_DRAFT_TOKENS}, "
                "or use backend: huggingface"
            )
        # Filled in here, so that the number is in the cache key and in the resolved job.
        return VLLM_DRAFT_TOKENS if value is None and info.data.get("method", "none") != "none" else value

    def inapplicable(self) -> dict[str, str]:
        return super().inapplicable() | (
            _NOTHING_DRAFTED if self.num_tokens and self.method == "none" else {}
        )
