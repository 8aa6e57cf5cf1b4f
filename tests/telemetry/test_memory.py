import mmap
import os
import subprocess
import sys

import psutil
import pytest

from console.telemetry.memory import available_bytes, peak_resident_bytes, reset_own_peak

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's own files")
MIB = 2**20


@pytest.mark.cold
def test_a_spike_that_is_over_still_counts_and_a_process_that_has_ended_has_no_figure():
    program = f"spike = b'x' * {200 * MIB}; del spike; print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=-1, stdout=-1) as child:
        child.stdout.readline()
        assert psutil.Process(child.pid).memory_info().rss < 100 * MIB
        assert 200 * MIB < peak_resident_bytes([child.pid]) < 300 * MIB
        child.communicate(b"\n")
    assert peak_resident_bytes([os.getpid(), child.pid]) is None


def test_a_reset_forgets_an_earlier_spike():
    with mmap.mmap(-1, 200 * MIB) as spike:
        spike[:: mmap.PAGESIZE] = bytes(len(spike) // mmap.PAGESIZE)
    before = peak_resident_bytes([os.getpid()])
    reset_own_peak()
    assert peak_resident_bytes([os.getpid()]) < before - 150 * MIB


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/box\n",
            "sys/fs/cgroup/pod/box/memory.max": "max\n",
            "sys/fs/cgroup/pod/memory.max": "1000\n",
            "sys/fs/cgroup/pod/memory.current": "700\n",
            "sys/fs/cgroup/pod/memory.stat": "anon 550\ninactive_file 100\nactive_file 50\n",
        },
        {
            "proc/self/cgroup": "5:cpu:/other\n4:memory:/docker/abc\n0::/\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000\n",
            "sys/fs/cgroup/memory/memory.usage_in_bytes": "700\n",
            "sys/fs/cgroup/memory/memory.stat": "inactive_file 9\ntotal_inactive_file 150\n",
        },
    ],
    ids=["version 2, a limit above ours", "version 1, in a container"],
)
def test_a_cgroups_limit_binds_and_its_cached_files_are_available(tmp_path, files):
    assert available_bytes(tmp_path) > 10 * MIB
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_bytes(tmp_path) == 450
