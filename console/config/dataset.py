"""The settings that choose, prompt and grade the questions."""

from typing import Any, Literal

from pydantic import Field

from console.config.base import Settings

BUNDLED_DATASETS = ("starter",)
Grader = Literal["auto", "choice", "number", "text", "none"]


class DatasetSettings(Settings):
    path: str = Field(min_length=1)
    """A JSONL or CSV file, an MMLU or GSM8K folder, or `starter`. A job file's paths start from its folder."""
    shots: int = Field(0, ge=0, le=100)
    """Worked examples ahead of each question, from MMLU's dev files or the train file beside a test file."""
    limit: int | None = Field(None, ge=1)
    """Ask a seeded sample of this many, spread across subjects. A larger limit keeps a smaller one's."""
    seed: int = Field(0, ge=0)
    """Fixes the sample that `limit` draws."""
    grader: Grader = "auto"
    """How a reply is compared with the gold answer. `auto` chooses for each question."""

    @property
    def prompt_style(self) -> dict[str, Any]:
        """The fields that change how a question is put. Stored with each prompt, to explain a later miss."""
        return {"shots": self.shots}
