"""Compares the quantisations of one edge model with the unquantised model, question by question."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from console.analysis.paired import SIGNIFICANT, Paired, paired
from console.analysis.summary import Summary
from console.analysis.variants import EdgeRun, baseline_of, is_named_after, names_of, variant_groups
from console.config.model_names import short_name
from console.store.database import Store
from console.store.history import results
from console.text import counted

_EDGE_FIGURES = ("tokens_per_s", *(f"peak_memory_{name}" for name in ("bytes", "kind", "shared", "cached")))


@dataclass(frozen=True)
class Variant:
    run: int
    name: str
    backend: str
    model: str
    summary: Summary
    paired: Paired | None
    """The baseline is its first run. None for the baseline itself, and where there is none."""

    @property
    def timings_cached(self) -> bool:
        return any(one.cached for one in self.summary.edge.measured)

    def to_dict(self) -> dict[str, Any]:
        return {
            **{name: getattr(self, name) for name in ("run", "name", "backend", "model")},
            "accuracy": self.summary.accuracy,
            "accuracy_ci": self.summary.accuracy_ci,
            "paired": self.paired and asdict(self.paired),
            "ttft_s": asdict(self.summary.edge.ttft_s),
            "timings_cached": self.timings_cached,
            **{name: getattr(self.summary.edge, name) for name in _EDGE_FIGURES},
        }


@dataclass(frozen=True)
class QuantizationComparison:
    variants: list[Variant]
    """The baseline first, and then in the order in which they were first run."""
    baseline: Variant | None

    @property
    def model(self) -> str:
        return short_name(self.variants[0].model)

    def variant(self, run_id: int) -> Variant | None:
        return next((one for one in self.variants if one.run == run_id), None)

    @property
    def sentence(self) -> str:
        """What the differences do and do not show."""
        if not self.baseline:
            return "No run of the unquantised model has finished, so what these lose is not known."
        compared = [(one.name, one.paired) for one in self.variants if one.paired]
        sentences, unsure = [], []
        for name, found in compared:
            if found.difference is None or found.difference_ci is None or found.p_value is None:
                continue
            if found.p_value < SIGNIFICANT:
                verb = "gains" if found.difference > 0 else "loses"
                sentences.append(f"{name} {verb} {100 * abs(found.difference):.1f} points.")
            else:
                unsure.append(f"{100 * max(-found.difference_ci[0], 0):.1f} points for {name}")
        if unsure:
            asked = counted(max(found.questions for _, found in compared), "question")
            sentences.append(f"{asked} cannot rule out a loss of up to {_listed(unsure)}.")
        return " ".join(sentences) or "No question was graded, so what these lose is not known."

    @property
    def notes(self) -> list[str]:
        return [*self._sources(), *self._cautions()]

    def _sources(self) -> Iterator[str]:
        if base := self.baseline:
            yield f"The baseline is {base.name}, run {base.run}: {base.model} on {base.backend}, unquantised."
        for one in self.variants:
            if base and not is_named_after(one.model, base.model):
                yield f"{one.name} is {one.model}, whose name does not show that it is the baseline's model."

    def _cautions(self) -> Iterator[str]:
        for one in self.variants:
            if failed := one.summary.counts["error"]:
                yield f"{one.name} failed on {counted(failed, 'question')}, which lowers its accuracy."
        timed: dict[tuple[str, int], dict[str, None]] = defaultdict(dict)
        for one in self.variants:
            for measured in one.summary.edge.measured:
                # llama.cpp's build is part of the variant, and not of the machine.
                hardware = measured.conditions.hardware.partition(", llama.cpp")[0]
                timed[hardware, measured.conditions.concurrency][one.name] = None
        if len(timed) > 1:
            places = [
                f"{_listed(list(names))} on {on} at concurrency {n}" for (on, n), names in timed.items()
            ]
            yield f"The speeds were measured under different conditions: {'; '.join(places)}."

    def to_dict(self) -> dict[str, Any]:
        return {
            "baseline": self.baseline and self.baseline.run,
            "variants": [one.to_dict() for one in self.variants],
            "sentence": self.sentence,
            "notes": self.notes,
        }


def compare_quantizations(store: Store, runs: list[EdgeRun]) -> list[QuantizationComparison]:
    """Of runs on one dataset. There is one comparison for each model that was run in more than one form."""
    return [_compare(store, group) for group in variant_groups(runs)]


def _compare(store: Store, group: list[EdgeRun]) -> QuantizationComparison:
    baseline = baseline_of(group)
    group = sorted(group, key=lambda one: one is not baseline)
    graded = results(store, baseline.run.id) if baseline else []
    variants = []
    for one, name in zip(group, names_of(group), strict=True):
        against = paired(graded, results(store, one.run.id)) if baseline and one is not baseline else None
        variants.append(Variant(one.run.id, name, one.edge["backend"], one.model, one.summary, against))
    return QuantizationComparison(variants, variants[0] if baseline else None)


def _listed(items: list[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else items[0]
