"""Finds every field that an operator can set, and those that nothing accounts for."""

import re

from console.config.base import nested_model
from console.config.dataset import DatasetSettings
from console.config.registry import BACKENDS, ROUTERS
from tests.support.workspace import ROOT

MODELS = {"dataset": DatasetSettings, **BACKENDS.models, **ROUTERS.models}
INERT_PAGE = ROOT / "docs" / "settings.md"


def settable(models):
    """As OWNER.FIELD, where the owner is `dataset`, a backend or a router. Shared fields count for each."""

    def walk(model, prefix):
        for name in model.model_fields:
            inner = nested_model(model, name)
            yield from walk(inner, f"{prefix}.{name}") if inner else [f"{prefix}.{name}"]

    return {"job.name"} | {field for owner, model in models.items() for field in walk(model, owner)}


def documented_as_inert(page):
    """The fields in the page's one table of them. A row without a reason does not count."""
    section = page.partition("## Accepted but inert")[2].partition("\n## ")[0]
    assert "| Field | Reason |" in section
    return set(re.findall(r"^\| `([^`]+)` \| *[^|\s][^|]*\|$", section, re.MULTILINE))


def unaccounted(models, proven, page):
    return settable(models) - set(proven) - documented_as_inert(page)
