"""Serves a policy behind an OpenAI-compatible endpoint. All that can be refused is, before a model loads."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from console.config.document import JobDocument
from console.config.job import by_role
from console.config.resolve import RunSpec
from console.config.serve import default_reply_limit
from console.config.sides import SideSettings, is_loopback
from console.drift.expectation import expectation_of
from console.errors import InputError
from console.events import Event, Listening
from console.launch.probe import Prober
from console.operations.base import Context, Operation, Result
from console.planning.checks import caution, router_obstacle, run_obstacle
from console.planning.policies import policy_cautions, read_policy
from console.planning.shadow import check_shadow, shadow_notes
from console.records import NO_TOKEN_LIMIT, SIDES, Side
from console.store.location import task_log
from console.store.spend_file import read_spend
from console.tasks import ServeTask
from console.text import counted, dollars

TOKEN_ENV = "CLOUDEDGE_TOKEN"


@dataclass(frozen=True)
class ServeResult(Result):
    url: str | None
    """None if it ended before it took requests."""


class ServeOperation(Operation[ServeResult]):
    """Its events go on until it is stopped. `Listening` says when it takes requests."""

    def __init__(self, context: Context, task: ServeTask, warnings: list[str]) -> None:
        super().__init__(context, warnings)
        self.task = task
        self.url: str | None = None

    def work(self) -> Iterator[Event]:
        for event in self._run_task(self.task, object):
            self.url = event.url if isinstance(event, Listening) else self.url
            yield event

    def result(self) -> ServeResult:
        status, error, warnings = self._ending()
        # Stopping is the only way in which a gateway is ever done.
        return ServeResult("done" if self.url and not error else status, error, warnings, self.url)


def prepare(context: Context, policy: JobDocument, host: str, port: int) -> ServeOperation:
    return ServeOperation(context, *plan_serving(policy, host, port, context.store))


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
    spec = read_policy(document)
    task = gateway_task(document, spec, host, port, token, store)
    limits = [*price_notes(task.sides, task.settings.spend_file), *_reply_limit_notes(task.sides)]
    limits += shadow_notes(spec)
    return task, [*document.warnings, *side_cautions(task.sides), *policy_cautions(spec), *limits]


def gateway_task(
    document: JobDocument, spec: RunSpec, host: str, port: int, token: str | None, store: Path
) -> ServeTask:
    """Refuses a policy that this machine cannot serve."""
    check_shadow(spec)
    sides, prober = _sides(spec), Prober()
    obstacle = router_obstacle(spec.job.router, True, document, prober)
    if obstacle := obstacle or run_obstacle(by_role(sides), document, prober):
        raise InputError(obstacle)
    settings = spec.serve
    if settings.spend_file and not any(one.max_cost_usd for one in sides.values()):
        raise InputError("serve.spend_file needs a served side with max_cost_usd. Set one, or remove it.")
    expected = expectation_of(spec.tuned_on, spec.job.router, spec.job.rules) if spec.tuned_on else None
    prices = {side: one.price for side, one in spec.described_sides.items() if one.price}
    return ServeTask(spec.job, sides, settings, host, port, token, task_log(store, "serve"), expected, prices)


def price_notes(sides: dict[Side, SideSettings], spend_file: str | None) -> Iterator[str]:
    yield from _budget_notes(sides, spend_file)
    yield from (f"{side}: {one.list_price.label}" for side, one in sides.items() if one.list_price)
    yield from (
        f"{side}: its price is only an example, so the gateway's costs leave it out."
        for side, one in sides.items()
        if one.price_is_example
    )


def _budget_notes(sides: dict[Side, SideSettings], spend_file: str | None) -> Iterator[str]:
    spent_usd = read_spend(Path(spend_file)) if spend_file else {}
    for side, settings in sides.items():
        if (limit := settings.max_cost_usd) is None:
            continue
        left = dollars(max(limit - spent_usd.get(side, 0.0), 0.0))
        how = (
            f"The spend is kept across starts in {spend_file} (serve.spend_file)."
            if spend_file
            else "The budget is per start, so a restart renews it. Set serve.spend_file to keep the spend."
        )
        yield f"{side}: max_cost_usd is {dollars(limit)}, and {left} is left. {how}"


def _reply_limit_notes(sides: dict[Side, SideSettings]) -> Iterator[str]:
    for side, settings in sides.items():
        if (limit := default_reply_limit(settings)) == NO_TOKEN_LIMIT:
            continue
        why = (
            f"because the policy sets {side}.max_tokens."
            if "max_tokens" in settings.model_fields_set
            else f"because max_cost_usd needs a limit. Set {side}.max_tokens to choose another."
        )
        yield f"{side}: a request without a token limit gets at most {counted(limit, 'token')}, {why}"


def _sides(spec: RunSpec) -> dict[Side, SideSettings]:
    """With any that the router never asks, but that is a fallback or takes shadow calls."""
    described, falls_back = spec.described_sides, spec.serve.cloud_fallback
    if falls_back and len(described) < len(SIDES):
        raise InputError("serve.cloud_fallback needs both an edge and a cloud. Describe both, or remove it.")
    wanted = SIDES if falls_back or spec.serve.shadow else ("edge", *spec.job.sides)
    return {side: described[side] for side in SIDES if side in described and side in wanted}


def side_cautions(sides: dict[Side, SideSettings]) -> list[str]:
    return [f"{side}: {text}" for side, settings in sides.items() if (text := caution(settings))] + [
        f"{side}.use_cache changes nothing here: a gateway generates every answer."
        for side, settings in sides.items()
        if "use_cache" in settings.model_fields_set and settings.use_cache
    ]
