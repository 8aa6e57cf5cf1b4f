"""Names the settings in which two policies differ, and refuses those that only a restart can change."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from console.errors import InputError
from console.gateway.parts import file_stamps
from console.tasks import ServeTask

NEED_A_RESTART = {
    "serve.spend_file": "the spend so far is in the old place",
    "serve.max_sessions": "a new table would forget which conversations are private",
    "serve.session_idle_s": "a new table would forget which conversations are private",
}
"""They shape what outlasts a reload. Every other setting is read afresh by `Gateway._build`."""

_READ_BY_SECTION = ("job", "sides", "settings", "expected", "prices")


def described(task: ServeTask) -> dict[str, Any]:
    """All that is served, by section. A file counts as it is now, so take this when the policy loads."""
    job = task.job
    sections: dict[str, Any] = {
        "name": job.name,
        "dataset": {"template": job.dataset.template},
        "router": job.router.model_dump() | _with_stamps(job.router.paths),
        "rules": job.rules.model_dump(),
        "cluster": job.cluster.model_dump(),
        "serve": task.settings.model_dump(),
        "expected traffic": task.expected,
    }
    sections |= {f"{side}.price": price for side, price in task.prices.items() if side not in task.sides}
    for side, settings in task.sides.items():
        # Only a limit that the policy writes applies to requests, even if it equals the default.
        limit = settings.max_tokens if "max_tokens" in settings.model_fields_set else None
        sections[side] = settings.model_dump() | {"max_tokens": limit} | _with_stamps(settings.checkpoints)
    others = {one.name: getattr(task, one.name) for one in fields(task) if one.name not in _READ_BY_SECTION}
    return sections | others


def _with_stamps(paths: dict[str, str]) -> dict[str, Any]:
    return {field: (name, file_stamps(name)) for field, name in paths.items()}


def changes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Names only, since a value such as a system prompt is not for /status. Raises if one needs a restart."""
    changed = list(_differing(old, new))
    if refused := [name for name in changed if name in NEED_A_RESTART]:
        raise InputError(
            f"{refused[0]} cannot change while the gateway runs, because {NEED_A_RESTART[refused[0]]}. "
            "Change it back, or restart the gateway."
        )
    return changed


def _differing(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for section in new | old:
        before, after = old.get(section), new.get(section)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from (f"{section}.{name}" for name in after | before if before.get(name) != after.get(name))
        elif before != after:
            yield section
