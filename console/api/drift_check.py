"""The functions for `drift` and for its plan."""

import threading

from console.api.arguments import File, Overrides, context_of, input_errors, path_of, read_job
from console.api.following import OnEvent, follow
from console.operations.drift import DriftResult, prepare
from console.planning.plan import Plan


@input_errors()
def drift(
    policy: File,
    record: File,
    *,
    overrides: Overrides = None,
    db: File | None = None,
    on_event: OnEvent = None,
    stop: threading.Event | None = None,
) -> DriftResult:
    """Compares a gateway's record with what the policy was tuned on. A policy's judge grades any shadow pairs."""
    return follow(
        prepare(context_of(db, stop), read_job(path_of(policy), overrides), path_of(record)), on_event
    )


@input_errors()
def plan_drift(
    policy: File, record: File, *, overrides: Overrides = None, db: File | None = None
) -> Plan | None:
    """What `drift` would ask of the judge, and the most that can cost. None if it would ask nothing."""
    return prepare(context_of(db), read_job(path_of(policy), overrides), path_of(record)).plan
