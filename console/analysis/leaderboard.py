"""The leaderboard over stored runs. Only runs on one dataset are ranked against each other."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import PurePath
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from console.analysis.cost_notes import cost_notes, unpriced_edge_note
from console.analysis.judge_check import judge_check
from console.analysis.outcome_matrix import OutcomeMatrix
from console.analysis.quantization import QuantizationComparison, compare_quantizations
from console.analysis.round_trips import RoundTripSweep, round_trip_sweeps
from console.analysis.summary import Summary
from console.analysis.variants import EdgeRun
from console.config.dataset import DatasetSettings
from console.config.diff import shown
from console.config.folding import flatten
from console.config.link import NetworkSettings
from console.config.registry import ROUTERS
from console.config.sides import Price, is_loopback
from console.config.tuning import WhatIf
from console.errors import SettingError
from console.keys import canonical_json
from console.records import BEYOND_THE_EDGE, GRADERS_VERSION, SIDES, Side
from console.routers.learned import SEEN_KEY_LENGTH, load_learned
from console.store.claims import close_abandoned
from console.store.database import Store
from console.store.history import StoredRun, cached_tokens, results, routed_questions, stored_runs
from console.text import counted


@dataclass(frozen=True)
class Entry:
    """One run, with its cost and latency under the what-ifs. None is not known."""

    run: StoredRun
    summary: Summary | None = None
    cost_per_1000_usd: float | None = None
    latency_s: float | None = None
    """The mean."""
    latency_p95_s: float | None = None
    caution: str | None = None
    cost_is_upper_bound: bool = False
    cost_notes: tuple[str, ...] = ()
    judge_check: str | None = None
    """What the operator's own verdicts say of its judge, once they have given some."""
    cost_is_example: bool = False

    @property
    def id(self) -> int:
        return self.run.id

    @property
    def accuracy(self) -> float | None:
        return self.summary.accuracy if self.summary else None

    @property
    def cloud_share(self) -> float | None:
        edge = self.summary.edge_ratio if self.summary else None
        return None if edge is None else round(1 - edge, 12)

    @property
    def sides(self) -> list[Side]:
        """Those that may answer, which an edge that only drafts does not."""
        only_drafts = self.is_speculative and not self._rules["private"]
        return [side for side in SIDES if side in self.run.job and not (side == "edge" and only_drafts)]

    @property
    def is_speculative(self) -> bool:
        return bool(self.run.job["router"]["name"] == "speculative")

    @property
    def network(self) -> NetworkSettings | None:
        return NetworkSettings(**self.run.job["network"]) if "network" in self.run.job else None

    @property
    def timings_simulated(self) -> bool:
        return bool(self.summary and self.summary.timings_simulated)

    @cached_property
    def label(self) -> str:
        label = " +".join([self._router_label, *(name for name, is_on in self._rules.items() if is_on)])
        return f"{label} @{self.network.rtt_ms:g}ms" if self.network else label

    @property
    def _rules(self) -> dict[str, bool]:
        """A stored job has no such section while every rule is off."""
        return {name: bool(self.run.job.get("rules", {}).get(name)) for name in ("private", "sticky")}

    @property
    def _router_label(self) -> str:
        router = self.run.job["router"]
        with suppress(KeyError, ValidationError):
            return ROUTERS.model(router["name"]).model_validate(router).label
        return str(router["name"])

    @cached_property
    def settings(self) -> dict[str, Any]:
        """By dotted name."""
        own = {".".join(path): value for path, value in flatten(self.run.job).items()}
        own = {"dataset.reference": "auto", "dataset.take": "sample"} | own  # Release 0.1.0 had neither.
        own |= {f"rules.{name}": is_on for name, is_on in self._rules.items()}
        return own | {"dataset contents": self.run.contents, "graders version": self.graders_version}

    @property
    def graders_version(self) -> int | None:
        return self.summary.graders_version if self.summary else None

    @property
    def prices(self) -> dict[Side, Price | None]:
        given = {side: self.run.job[side].get("price") for side in self.sides}
        listed = {side: self.summary and self.summary.side(side).listed for side in self.sides}
        return {side: listed[side] or Price(**price) if price else None for side, price in given.items()}

    @property
    def free_edge(self) -> bool:
        """Whether the edge is on the machine that ran it, and so costs nothing unless it has a price."""
        address = self.run.job.get("edge", {}).get("base_url")
        return address is None or is_loopback(address)

    @property
    def tokens_estimated(self) -> bool:
        return self.summary is not None and any(self.summary.side(side).tokens_estimated for side in SIDES)


@dataclass(frozen=True)
class Leaderboard:
    entries: list[Entry]
    """Finished runs first, the most accurate at the top."""
    superseded: bool = False
    """A later run found other questions or gold answers under the same settings."""
    quantization: list[QuantizationComparison] = field(default_factory=list)

    @cached_property
    def round_trips(self) -> list[RoundTripSweep]:
        return round_trip_sweeps([(one.run, one.summary) for one in self.entries if one.summary])

    def round_trips_of(self, entry: Entry) -> RoundTripSweep | None:
        return next((one for one in self.round_trips if entry.id in (p.run for p in one.points)), None)

    def quantization_of(self, entry: Entry) -> QuantizationComparison | None:
        return next((one for one in self.quantization if one.variant(entry.id)), None)

    @property
    def title(self) -> str:
        dataset = _dataset_of(self.entries[0].run)
        own = [f"{name} {shown(value, 40)}" for name, value in dataset.items() if name != "path"]
        if self.superseded:
            # An earlier release may have read the same file otherwise, as when it left out a context column.
            is_older = any(entry.graders_version not in (GRADERS_VERSION, None) for entry in self.entries)
            own.append("since edited or read differently" if is_older else "since edited")
        return ", ".join(
            [PurePath(dataset["path"]).name, counted(self.entries[0].run.questions, "question"), *own]
        )

    def what_sets_apart(self, entry: Entry) -> str:
        """Its settings in which the board's runs differ, beyond those that its label gives."""
        return " ".join(
            f"{name}={shown(entry.settings[name], 200).rpartition('/')[2] or '/'}"
            for name in self._varying
            if name in entry.settings
        )

    @cached_property
    def _varying(self) -> list[str]:
        values: dict[str, set[str]] = defaultdict(set)
        for entry in self.entries:
            for name, value in entry.settings.items():
                if name != "graders version" or value:
                    values[name].add(canonical_json(value))
        in_label = (
            "name",
            "router.name",
            "router.threshold",
            "router.confidence",
            "rules.private",
            "rules.sticky",
            "network.rtt_ms",
        )
        return [name for name, seen in values.items() if len(seen) > 1 and name not in in_label]


def leaderboards(
    store: Store, ids: list[int] | None = None, what_if: WhatIf | None = None
) -> list[Leaderboard]:
    """The one with the newest run comes last."""
    close_abandoned(store)
    groups: dict[str, list[Entry]] = {}
    for run in sorted(stored_runs(store, ids), key=lambda run: run.id):
        key = canonical_json([_dataset_of(run), run.questions, run.contents])
        groups[key] = [*groups.pop(key, []), _entry(store, run, what_if or WhatIf())]
    latest = {canonical_json(_dataset_of(entries[0].run)): key for key, entries in groups.items()}
    return [
        Leaderboard(sorted(group, key=_rank), key not in latest.values(), _quantization(store, group))
        for key, group in groups.items()
    ]


def _quantization(store: Store, entries: list[Entry]) -> list[QuantizationComparison]:
    done = [entry for entry in entries if entry.run.status == "done" and "edge" in entry.sides]
    return compare_quantizations(store, [EdgeRun(one.run, one.summary) for one in done if one.summary])


def notes_on(entries: list[Entry]) -> list[str]:
    notes = list(dict.fromkeys(note for entry in entries for note in entry.cost_notes))
    notes += [
        f"Run {entry.id}, by your own verdicts: {entry.judge_check}" for entry in entries if entry.judge_check
    ]
    if ids := sorted(entry.id for entry in entries if entry.summary and entry.summary.edge.from_log):
        notes.append(
            f"{'Run' if len(ids) == 1 else 'Runs'} {', '.join(map(str, ids))} took edge replies from a gateway's "
            "record. They were made with each client's settings, and timed as they were served."
        )
    for version in range(1, GRADERS_VERSION):
        if ids := sorted(entry.id for entry in entries if entry.graders_version == version):
            runs = f"Run {ids[0]} keeps" if len(ids) == 1 else f"Runs {', '.join(map(str, ids))} keep"
            notes.append(
                f"{runs} the grades that version {version} of the graders gave, and today's is version "
                f"{GRADERS_VERSION}. To grade afresh, run the job again. Cached answers cost nothing."
            )
    return notes


def _dataset_of(run: StoredRun) -> dict[str, Any]:
    """Without its defaults, so that a setting which a later release added does not make it another dataset."""
    stored = run.job["dataset"]
    plain: dict[str, Any] = DatasetSettings(path=stored["path"]).model_dump(mode="json") | {
        "path": None,
        "columns": {},
    }
    columns = {
        name: value for name, value in stored["columns"].items() if value or (name, value) == ("context", [])
    }
    return {
        name: value for name, value in (stored | {"columns": columns}).items() if plain.get(name) != value
    }


def _rank(entry: Entry) -> tuple[bool, float, float, int]:
    return entry.run.status != "done", -(entry.accuracy or 0.0), entry.cloud_share or 0.0, -entry.id


@cache
def _summaries() -> TypeAdapter[Summary]:
    return TypeAdapter(Summary)


def summary_of(run: StoredRun) -> Summary | None:
    return None if run.summary is None else _summaries().validate_python(run.summary)


def _entry(store: Store, run: StoredRun, what_if: WhatIf) -> Entry:
    if (summary := summary_of(run)) is None:
        return Entry(run)
    mean_s, tail_s = summary.latency_s.mean, summary.latency_s.p95
    if what_if.changes_latency and summary.speculative:
        mean_s = tail_s = None  # A what-if adds one trip to a request, and here every round would pay it.
    elif what_if.changes_latency and summary.cloud.served:
        mean_s, tail_s = _simulated_latency(store, run.id, what_if)
    check = judge_check(store, run.id) if summary.judge else None
    entry = Entry(
        run,
        summary,
        None,
        mean_s,
        tail_s,
        _fit_caution(store, run),
        judge_check=check.sentence if check else None,
    )
    return _priced(store, entry, what_if)


def _priced(store: Store, entry: Entry, what_if: WhatIf) -> Entry:
    assert entry.summary
    costs_usd: list[float | None] = []
    notes: list[str] = []
    bounded, prices = False, entry.prices | what_if.prices
    example = any(price.example for price in prices.values() if price)
    for side in entry.sides:
        used, price = entry.summary.side(side), prices[side]
        if not (used.served or used.discarded) or (not price and side == "edge" and entry.free_edge):
            continue
        if price is None:
            costs_usd.append(None)
            notes += [unpriced_edge_note("the cost is not known")] if side == "edge" else []
            continue
        cached = cached_tokens(store, entry.id, side) if used.cached_tokens is None else used.cached_tokens
        # The run priced each answer alone, as a list price's tiers need. Any other price has one set of rates.
        own_usd = None if side in what_if.prices else used.cost_usd
        costs_usd.append(own_usd or price.cost_usd(used.prompt_tokens, used.completion_tokens, cached))
        overstated = price.overstates(cached if "base_url" in entry.run.job[side] else 0)
        bounded, notes = bounded or overstated, notes + cost_notes(side, price, overstated)
    served = entry.summary.edge.served + entry.summary.cloud.served
    entry = replace(entry, cost_notes=tuple(notes), cost_is_example=example)
    if not served or None in costs_usd:
        return entry
    per_1000_usd = 1000 * sum(usd or 0.0 for usd in costs_usd) / served
    return replace(entry, cost_per_1000_usd=per_1000_usd, cost_is_upper_bound=bounded)


def _simulated_latency(store: Store, run_id: int, what_if: WhatIf) -> tuple[float | None, float | None]:
    answered = [one for one in routed_questions(store, run_id) if one.status != "error"]
    matrix = OutcomeMatrix.of([one.pair for one in answered], {}, what_if)
    # An edge that refused a question has no time to add.
    edge_first = np.array([one.edge_first and one.reason not in BEYOND_THE_EDGE for one in answered])
    matrix = matrix.behind(edge_first, np.array([one.router_s for one in answered]))
    point = matrix.point(np.array([float(one.route == "cloud") for one in answered]))
    return point.latency_s, point.latency_p95_s


def _fit_caution(store: Store, run: StoredRun) -> str | None:
    if not (file := run.job["router"].get("file")):
        return None
    try:
        fitted_on = set(load_learned(file).fitted_on)
    except SettingError:
        return f"run {run.id}'s router file is gone, so it may have been fitted on these very questions."
    seen = sum(key[:SEEN_KEY_LENGTH] in fitted_on for key, _ in results(store, run.id))
    return (
        f"run {run.id}'s router was fitted on {seen:,} of its questions, which flatters it." if seen else None
    )
