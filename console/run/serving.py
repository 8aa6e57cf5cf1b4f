"""Plans the serving of a policy: all that can be refused before a model loads."""

import os
from pathlib import Path

from console.config.document import JobDocument, Override
from console.config.resolve import RunSpec, resolve
from console.config.routers import BertSettings, LearnedSettings
from console.config.sides import SideSettings, is_loopback
from console.errors import InputError
from console.records import SIDES, Side
from console.routers.create import reads_of
from console.routers.learned import load_learned
from console.run.checks import caution, router_obstacle, run_obstacle
from console.run.probe import Prober
from console.run.routing import label_cautions, other_models, sensor_cautions
from console.store.location import task_log
from console.tasks import ServeTask
from console.text import counted

TOKEN_ENV = "CLOUDEDGE_TOKEN"


def gateway_token() -> str | None:
    token = os.environ.get(TOKEN_ENV, "").strip()
    if not (token.isascii() and token.isprintable()):
        raise InputError(f"{TOKEN_ENV} holds characters that no header can carry. Set it again.")
    return token or None


def plan_serving(document: JobDocument, host: str, port: int, store: Path) -> tuple[ServeTask, list[str]]:
    """With its warnings."""
    token = gateway_token()
    if not token and not is_loopback(f"//[{host}]" if ":" in host else f"//{host}"):
        raise InputError(
            f"--host {host} lets other machines in. Set {TOKEN_ENV} to a secret that clients must give."
        )
    spec = _one_policy(document)
    sides, prober = _sides(spec), Prober()
    if obstacle := router_obstacle(spec.job.router, True, document, prober) or run_obstacle(
        sides, document, prober
    ):
        raise InputError(obstacle)
    task = ServeTask(spec.job, sides, spec.serve, host, port, token, task_log(store, "serve"))
    return task, [*document.warnings, *_cautions(spec, sides)]


def _one_policy(document: JobDocument) -> RunSpec:
    # The dataset that it was tuned on need not be on this machine.
    specs = resolve(document.with_overrides(Override("dataset", None), Override("dataset.path", "starter")))
    if len(specs) > 1:
        raise InputError(
            f"{document.path} is a sweep of {counted(len(specs), 'run')}, and a gateway serves one. Choose with "
            f"--set, or write a policy: cloudedge-console tune JOB -o policy"
        )
    if reads_of(specs[0].job.router) == "gold":
        raise InputError(
            "the oracle reads the gold answer, so it cannot be served. Let `tune` choose a router."
        )
    return specs[0]


def _sides(spec: RunSpec) -> dict[Side, SideSettings]:
    """With any that the router never asks, but that may stand in."""
    described, falls_back = spec.job.sides | spec.idle_sides, spec.serve.cloud_fallback
    if falls_back and len(described) < len(SIDES):
        raise InputError("serve.cloud_fallback needs both an edge and a cloud. Describe both, or remove it.")
    wanted = {"edge", *spec.job.sides, *["cloud"] * falls_back}
    return {side: described[side] for side in SIDES if side in described and side in wanted}


def _cautions(spec: RunSpec, sides: dict[Side, SideSettings]) -> list[str]:
    router = spec.job.router
    found = [f"{side}: {text}" for side, settings in sides.items() if (text := caution(settings))]
    found += [
        f"{side}.use_cache changes nothing here: a gateway generates every answer."
        for side, settings in sides.items()
        if "use_cache" in settings.model_fields_set and settings.use_cache
    ]
    if isinstance(router, LearnedSettings) and router.file:
        return found + other_models(load_learned(router.file), spec.job)
    if isinstance(router, BertSettings):
        return found + label_cautions(router)
    return found + (sensor_cautions() if router.reads == "device" else [])
