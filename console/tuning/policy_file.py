"""Writes a policy: a job whose router and threshold are those that `tune` chose."""

import json
import os
import textwrap
from pathlib import Path
from typing import Any

import yaml

from console.config.resolve import RunSpec
from console.config.yaml_text import Dumper
from console.errors import InputError
from console.files import replacing, require_writable
from console.keys import text_key
from console.text import printable
from console.tuning.drift_section import drift_section
from console.tuning.report import TuningReport

POLICY_FILE = "policy.yaml"
_MARK = "# A policy from `cloudedge-console tune`, which replaces this file only while it is unedited: "


def check_folder(folder: Path) -> None:
    """Before the work, so that hours are not spent on a policy that cannot be written."""
    file = folder / POLICY_FILE
    require_writable(folder)
    if os.path.lexists(file) and not _is_as_written(file):
        raise InputError(f"{file} has been edited, or is not from `tune`. Move it, or name another folder.")


def _is_as_written(file: Path) -> bool:
    try:
        first, _, rest = file.read_text(encoding="utf-8").partition("\n")
    except (OSError, ValueError):
        return False
    return first == _MARK + text_key(rest)[:8]


def write_policy(tuned: TuningReport, spec: RunSpec | None, folder: Path) -> Path:
    """Without a job it has only the router's section."""
    assert tuned.policy
    check_folder(folder)
    router = dict(tuned.policy.router)
    if tuned.fitted:
        contents = json.dumps(tuned.fitted, separators=(",", ":"))
        # Named by its contents, so that no earlier run or policy comes to point at another router.
        router["file"] = f"router-{text_key(contents)[:8]}.json"
        with replacing(folder / router["file"]) as draft:
            draft.write_text(contents, encoding="utf-8")
    about = textwrap.wrap(printable(f"Target: {tuned.target}. {tuned.sentence}"), 110)
    sections = (_sections(spec) if spec else {}) | {"router": router}
    body = "".join(f"# {line}\n" for line in about)
    body += yaml.dump(sections, Dumper=Dumper, sort_keys=False, allow_unicode=True)
    body += drift_section(tuned, router, spec.job if spec else None, folder)
    with replacing(folder / POLICY_FILE) as draft:
        draft.write_text(f"{_MARK}{text_key(body)[:8]}\n{body}", encoding="utf-8")
    return folder / POLICY_FILE


def _sections(spec: RunSpec) -> dict[str, Any]:
    job, serve = spec.job, spec.serve.model_dump(exclude_unset=True)
    sections: dict[str, Any] = {"name": job.name}
    sections["dataset"] = job.dataset.model_dump(mode="json", exclude_unset=True)
    for side, settings in job.models.items():
        sections[side] = settings.model_dump(mode="json", exclude_unset=True)
        if settings.address:
            # The address that was measured, even if it came from the environment.
            sections[side]["base_url"] = settings.address
    if job.rules.any_is_on:
        # With the defaults written out, so that the policy shows what it looks for.
        sections["rules"] = job.rules.model_dump(mode="json", exclude_none=True)
    if job.has_replicas:
        sections["cluster"] = {"address": job.cluster.address} | job.cluster.model_dump(exclude_unset=True)
    if job.dataset.template and "{subject}" not in job.dataset.template:
        serve.setdefault("apply_template", True)  # So that what is served is what was measured.
    return sections | ({"serve": serve} if serve else {})
