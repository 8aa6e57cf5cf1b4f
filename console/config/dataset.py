"""The settings that choose, prompt and grade the questions."""

from typing import Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from console.config.base import Settings
from console.config.template import fields_of
from console.records import Grader

STARTER = "starter"
HUB_DATASETS = ("mmlu", "gpqa", "gsm8k")
NAMED_DATASETS = (STARTER, *HUB_DATASETS)


def _names(value: Any) -> Any:
    """One name or a list. YAML reads a name such as 2024 as a number."""
    if value is None:
        return None
    listed = value if isinstance(value, list | tuple) else [value]
    return [str(name) if type(name) is int else name for name in listed]


class Columns(Settings):
    question: str | None = Field(None, min_length=1)
    """The column that holds the question."""
    answer: str | None = Field(None, min_length=1)
    """The column that holds the gold answer."""
    choices: tuple[str, ...] = ()
    """The column that lists the options, or a column for each, in order."""
    subject: str | None = Field(None, min_length=1)
    """The column that holds the subject."""
    id: str | None = Field(None, min_length=1)
    """The column that holds a unique id."""
    context: tuple[str, ...] | None = None
    """Columns that go ahead of the question. Unset, common names such as `passage` do. `[]` means none."""
    ignore: tuple[str, ...] = ()
    """Columns that are left out on purpose, and so get no warning."""

    _one_or_many = field_validator("choices", "context", "ignore", mode="before")(_names)


class DatasetSettings(Settings):
    path: str = Field(min_length=1)
    """A file or folder, or `starter`, `mmlu`, `gpqa` or `gsm8k`. A job file's paths start from its folder."""
    shots: int = Field(0, ge=0, le=100)
    """Worked examples ahead of each question, from the dev or train file where there is one."""
    limit: int | None = Field(None, ge=1)
    """Ask a seeded sample of this many, spread across subjects. A larger limit keeps a smaller one's."""
    seed: int = Field(0, ge=0)
    """Fixes the sample that `limit` draws."""
    take: Literal["sample", "first"] = "sample"
    """With `first`, `limit` takes the first questions in place of a sample."""
    subjects: tuple[str, ...] = ()
    """Ask only these subjects' questions."""
    template: str | None = None
    """The prompt, with `{question}` for the question and its options. It may name any other column too."""
    grader: Grader = "auto"
    """How a reply is compared with its reference. `auto` chooses for each question."""
    reference: Literal["auto", "gold", "log", "cloud"] = "auto"
    """What a reply is compared with. `auto` is the gold answer, else the log's reply, else the cloud's."""
    columns: Columns = Field(default_factory=Columns)
    """The file's own names for its columns, where they are not common ones."""
    first_option: int | None = Field(None, ge=0, le=1)
    """The number that stands for option A. Unset, the file's answers must show it."""
    encoding: str | None = Field(None, min_length=1)
    """A text file's code page, such as `cp1251` or `gbk`. Unset, it is Unicode or else Windows-1252."""
    pairs_only: bool | None = None
    """Use only the lines of a gateway's record that hold both replies. Unset, a run does if there are any."""

    _one_or_many = field_validator("subjects", mode="before")(_names)

    @field_validator("template")
    @classmethod
    def _has_the_question(cls, value: str | None) -> str | None:
        if value is not None and (value.count("{question}") > 1 or not fields_of(value)):
            raise ValueError("should hold {question} once, or name the columns to ask, as in {premise}")
        return value

    @field_validator("take")
    @classmethod
    def _no_idle_seed(cls, value: str, info: ValidationInfo) -> str:
        if value == "first" and info.data.get("seed"):
            raise ValueError("is first, so the job draws no sample. Remove dataset.seed")
        return value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        try:
            "a".encode(value or "utf-8")
        except (LookupError, ValueError):
            raise ValueError("should be an encoding such as cp1250, cp1251, gbk or shift_jis") from None
        return value

    @property
    def prompt_style(self) -> dict[str, Any]:
        """The fields that change how a question is put. Stored with each prompt, to explain a later miss."""
        return {"shots": self.shots, "template": self.template}
