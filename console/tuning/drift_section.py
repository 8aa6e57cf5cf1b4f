"""Writes the section `tuned_on` of a policy's file."""

from pathlib import Path
from typing import Any

import yaml

from console.config.job import Job
from console.config.registry import ROUTERS
from console.config.rules import NO_RULES
from console.config.tuned_on import TunedQuality
from console.config.yaml_text import Dumper
from console.drift.expectation import routing_key
from console.tuning.report import TuningReport

_ABOUT = (
    "# Figures of the tuning set, which `drift` and the gateway compare traffic with. They hold no text.\n"
)


def drift_section(report: TuningReport, router: dict[str, Any], job: Job | None, folder: Path) -> str:
    """`router` is the policy's section, and any file that it names is in the folder already."""
    if not report.tuned_on:
        return ""
    located = router | ({"file": str(folder / router["file"])} if "file" in router else {})
    key = routing_key(ROUTERS.model(router["name"]).model_validate(located), job.rules if job else NO_RULES)
    section = report.tuned_on | {"routing": report.tuned_on["routing"] | {"key": key}}
    if quality := _quality(report, job):
        section["quality"] = quality.model_dump(exclude_none=True)
    written = yaml.dump(
        {"tuned_on": section}, Dumper=Dumper, sort_keys=False, default_flow_style=None, width=110
    )
    return _ABOUT + written


def _quality(report: TuningReport, job: Job | None) -> TunedQuality | None:
    policy, baseline = report.policy, report.baseline
    if not (policy and baseline) or policy.kept is None or policy.kept_at_least is None:
        return None
    return TunedQuality(
        basis=report.accuracy_basis,
        judge=job.judge.model if job and job.judge else None,
        against_the_cloud=report.accuracy_basis != "gold" and baseline.figures.accuracy == 1,
        kept=round(policy.kept, 4),
        promised=round(policy.kept_at_least, 4),
    )
