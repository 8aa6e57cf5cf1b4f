from console.telemetry.energy import EnergyMeter, meter_for
from console.telemetry.gpu import GpuMonitor
from tests.support.in_process import run_here
from tests.support.nvml import UNSUPPORTED, ScriptedNvml, device


def test_requests_in_flight_share_the_power_and_a_gap_is_unknown():
    now, watts = [0.0], [100.0]
    meter = EnergyMeter(lambda: watts[0], lambda: now[0])
    with meter.request() as first:
        now[0] = 1
        with meter.request() as second:
            now[0] = 3
            assert (first(), second()) == (200, 100)
        watts[0] = None
        meter.sample()
        assert first() is None


def test_only_gpus_that_are_surely_ours_and_readable_are_metered(monkeypatch):
    gpus = GpuMonitor(ScriptedNvml(device("T4", PowerUsage=UNSUPPORTED), device("T4")))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,0")
    assert [bool(meter_for(frozenset({name}), gpus)) for name in ("cuda:0", "cuda:1", "cpu")] == [
        True,
        False,
        False,
    ]
    monkeypatch.setattr("console.telemetry.cuda_devices.driver_uuids", lambda: None)
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    assert meter_for(frozenset({"cuda:0"}), GpuMonitor(ScriptedNvml(device("T4"), device("H100")))) is None


async def test_energy_is_stored_with_each_answer(workspace, server, monkeypatch):
    monkeypatch.setattr("console.pipeline.side.meter_for", lambda devices: EnergyMeter(lambda: 100.0))
    workspace.write(edge=server.side())
    fresh, replayed = [(await run_here(workspace)).summary.edge.energy_j for _ in range(2)]
    assert replayed == fresh > 0


def test_the_boards_own_counter_is_preferred_to_its_lagging_power(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    other, ours = (device("H100", TotalEnergyConsumption=5000) for _ in range(2))
    meter = meter_for(frozenset({"cuda:0"}), GpuMonitor(ScriptedNvml(other, ours)))
    ours["TotalEnergyConsumption"] += 9000  # Used while idle.
    with meter.request() as first:
        ours["TotalEnergyConsumption"] += 2000
        with meter.request() as second:
            ours["TotalEnergyConsumption"] += 6000
            other["TotalEnergyConsumption"] += 70_000
            assert (first(), second()) == (5, 3)
        ours["TotalEnergyConsumption"] = 0
        assert first() is None
