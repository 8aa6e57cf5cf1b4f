"""What every settings model shares: strictness, and the marks that place a field in or out of the cache key."""

import re
import typing
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, field_validator
from pydantic.fields import FieldInfo

Mark = TypeVar("Mark")


@dataclass(frozen=True)
class Neutral:
    """The value at which a field is left out of the identity, so that adding the field orphans no cache.

    It is separate from the default because a default may change, and this must not.
    """

    value: Any


@dataclass(frozen=True)
class NotIdentity:
    """Keeps a field out of the identity. An unmarked field is in it, so a forgotten mark is only a miss."""

    reason: str
    affects_timing: bool = False


def _known_device(value: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9]\d?))?", value.lower()):
        raise ValueError("should be auto, cpu, cuda, cuda:N or mps")
    return value.lower()


Device = Annotated[str, AfterValidator(_known_device)]


def mark_of(field: FieldInfo, kind: type[Mark]) -> Mark | None:
    return next((mark for mark in field.metadata if isinstance(mark, kind)), None)


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    unavailable: ClassVar[dict[str, str]] = {}
    """Values that are known by name and cannot run, each with the reason. No form or message offers them."""

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_boolean_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        # pydantic would take `max_tokens: true` for 1.
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and annotation in (int, float, int | None, float | None):
            raise ValueError("should be a number")
        return value


class Choice(Settings):
    """Settings that a job picks by name: a backend or a router."""

    summary: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    refusals: ClassVar[dict[str, str]] = {}
    """Why it lacks a field that another choice has, where that needs explaining."""
    _preset: str | None = None
    """The name that the job chose it by, where that also fixed some of its fields."""

    def inapplicable(self) -> dict[str, str]:
        """Fields that are set and that its other settings leave no use for, by dotted name, with the reason."""
        return {}


def nested_model(model: type[Settings], name: str) -> type[Settings] | None:
    annotation = model.model_fields[name].annotation
    options = typing.get_args(annotation) or (annotation,)
    return next((kind for kind in options if isinstance(kind, type) and issubclass(kind, Settings)), None)


def has_field(model: type[Settings], dotted: str) -> bool:
    name, _, rest = dotted.partition(".")
    if name not in model.model_fields or not rest:
        return name in model.model_fields
    inner = nested_model(model, name)
    return inner is not None and has_field(inner, rest)
