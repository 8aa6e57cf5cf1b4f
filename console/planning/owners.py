"""Says which side some cached answers belong to, so that a near miss never offers them to the other."""

from collections import defaultdict
from contextlib import suppress
from functools import cached_property

from pydantic import ValidationError

from console.config.diff import differences
from console.config.identity import WEIGHTS, Identity, identity_of
from console.config.registry import BACKENDS
from console.config.resolve import RunSpec
from console.records import Role
from console.store.database import Store
from console.store.history import past_sides


class Owners:
    def __init__(self, store: Store, specs: list[RunSpec]) -> None:
        self._store = store
        self._named: dict[str, set[Role]] = defaultdict(set)
        """The sides for which the job names each model."""
        for spec in specs:
            for side, settings in spec.described_models.items():
                self._named[settings.model].add(side)

    def may_offer(self, cached: Identity, side: Role, current: Identity) -> bool:
        """`current` is the side's own identity."""
        differing = {row.name for row in differences(cached, current)}
        if not differing & {"model", "base_url"}:
            return True
        model = cached.fields["model"]
        if side not in self._named.get(model, {side}):
            return False
        settings = {name: value for name, value in cached.fields.items() if name not in WEIGHTS.values()}
        by_settings = self._past.get(Identity(settings).key)
        if used_for := by_settings or self._named.get(model) or self._past.get(model):
            return side in used_for
        # No run tells, as after an import. A local model is then taken for an edge, and Ianvs' API for a cloud.
        backend = BACKENDS.models.get(cached.fields["backend"])
        if backend and backend.loads_model:
            return side == "edge"
        return side == "cloud" if cached.imported else "base_url" not in differing

    @cached_property
    def _past(self) -> dict[str, set[Role]]:
        """The sides that stored runs used each model for, by its name and by the key of its settings."""
        found: dict[str, set[Role]] = defaultdict(set)
        for side, section in past_sides(self._store):
            found[section["model"]].add(side)
            with suppress(KeyError, ValidationError):
                found[identity_of(BACKENDS.model(section["backend"]).model_validate(section)).key].add(side)
        return found
