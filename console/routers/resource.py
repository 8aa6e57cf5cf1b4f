"""The resource router: the cloud takes over while this machine is under pressure."""

from collections.abc import Iterator
from dataclasses import dataclass

from console.config.routers import ResourceSettings
from console.routers.base import RouterInput
from console.telemetry.pressure import Pressure

_LIMITS = {
    "temperature_c": ("temperature_threshold", "the machine is at {:.0f} °C"),
    "cpu_percent": ("cpu_threshold", "other programs use {:.0f}% of the processor"),
    "gpu_percent": ("cpu_threshold", "other programs use {:.0f}% of a GPU"),
    "memory_percent": ("memory_threshold", "other programs hold {:.0f}% of the memory"),
    "gpu_memory_percent": ("memory_threshold", "other programs hold {:.0f}% of a GPU's memory"),
}


@dataclass(frozen=True)
class ResourceRouter:
    settings: ResourceSettings

    def score(self, clues: RouterInput) -> float:
        assert clues.pressure is not None
        return float(any(self.exceeded(clues.pressure)))

    def exceeded(self, pressure: Pressure) -> Iterator[tuple[str, str]]:
        """Each threshold that is passed, with the reading in words. An absent sensor passes none."""
        for name, (field, wording) in _LIMITS.items():
            if (value := getattr(pressure, name)) is not None and value >= getattr(self.settings, field):
                yield field, wording.format(value)
        charge = pressure.battery_percent
        if charge is not None and not pressure.plugged_in and charge < self.settings.battery_threshold:
            yield "battery_threshold", f"the battery is at {charge:.0f}%"


def absent_sensors(temperature_c: float | None, battery_percent: float | None) -> list[str]:
    sensors = (("temperature sensor", "temperature", temperature_c), ("battery", "battery", battery_percent))
    return [
        f"resource: this machine shows no {sensor}, so router.{field}_threshold decides nothing."
        for sensor, field, reading in sensors
        if reading is None
    ]
