import pynvml
from textual.app import App

from console.telemetry.gpu import GpuMonitor
from console.tui.widgets.machine import MachineCard
from tests.support.nvml import LOST, UNSUPPORTED, ScriptedNvml, device
from tests.support.pilot import screen_text


async def panel(nvml, between=lambda: None):
    app, card = App(), MachineCard(GpuMonitor(nvml))
    async with app.run_test(size=(40, 16)) as pilot:
        await app.mount(card)
        await card.read(None)
        between()
        await card.read(None)
        await pilot.pause()
        return [
            " ".join(line.replace("█", "").replace("░", "").split()) for line in screen_text(app).splitlines()
        ]


async def test_several_gpus_with_unsupported_readings_and_one_that_is_lost():
    bare = dict.fromkeys(("UtilizationRates", "MemoryInfo", "PowerUsage"), UNSUPPORTED)
    nvml = ScriptedNvml(device("NVIDIA H100"), device("Orin [A]", **bare), device("T4"))
    lines = await panel(nvml, lambda: nvml.devices[2].update(UtilizationRates=LOST))
    start = lines.index("GPU 0 81%")
    assert lines[start : start + 7] == [
        *("GPU 0 81%", "VRAM 12.0/80 GiB", "310 W, 61 °C, H100"),
        *("GPU 1 n/a", "VRAM n/a", "n/a, 61 °C, Orin [A]"),
        "GPU 2 lost: T4",
    ]


async def test_our_gpus_are_marked_when_some_are_hidden(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert {"GPU 0 81% hidden", "GPU 1 81% cuda:0"} <= set(
        await panel(ScriptedNvml(device("T4"), device("T4")))
    )


async def test_without_a_gpu_it_says_so_and_shows_the_host():
    lines = await panel(ScriptedNvml(init_error=pynvml.NVMLError(pynvml.NVML_ERROR_DRIVER_NOT_LOADED)))
    assert "GPU none (no NVIDIA driver)" in lines
    assert any(line.startswith("memory") and line.endswith("GiB") for line in lines)
