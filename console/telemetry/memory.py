"""The most memory that a process has held, and how much this machine has left."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# For each version of cgroups: its folder, its files of limit and use, and the prefix of its totals.
_CGROUP_V2 = ("", "memory.max", "memory.current", "")
_CGROUP_V1 = ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")


def peak_resident_bytes(pids: Iterable[int]) -> int | None:
    """The sum of the system's own high-water marks, which miss no spike. None unless each can be read."""
    peaks = list(map(_peak_of, pids))
    return None if None in peaks else sum(peak or 0 for peak in peaks)


def _peak_of(pid: int) -> int | None:
    with suppress(OSError, psutil.Error):
        if sys.platform == "win32":
            return int(psutil.Process(pid).memory_info().peak_wset)
        if sys.platform == "darwin":
            import resource

            # macOS tells a process only its own, in bytes.
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss if pid == psutil.Process().pid else None
        # Not getrusage, whose figure on Linux starts from that of the process's parent.
        if found := re.search(rb"^VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_bytes(), re.M):
            return int(found[1]) * 1024
    return None


def reset_own_peak() -> None:
    """Lowers this process's high-water mark to what it holds now. Only Linux can."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def available_bytes(root: Path = Path("/")) -> int:
    """What a new process could take without swapping, within the limits of a container or a service."""
    return min([psutil.virtual_memory().available, *_room_in_cgroups(root)])


def _room_in_cgroups(root: Path) -> Iterator[int]:
    """A limit on any group above ours binds too. A container sees its own group as the topmost."""
    try:
        memberships = [line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines()]
    except OSError:
        return
    for _, controllers, path in memberships:
        if controllers and "memory" not in controllers.split(","):
            continue
        folder, limit, use, prefix = _CGROUP_V1 if controllers else _CGROUP_V2
        own = Path(path.lstrip("/"))
        for group in (root / "sys/fs/cgroup" / folder / part for part in (own, *own.parents)):
            with suppress(OSError, ValueError):  # Without a limit, the file is absent or says `max`.
                room = int((group / limit).read_text()) - int((group / use).read_text())
                yield max(room + _cached_file_bytes(group, prefix), 0)


def _cached_file_bytes(group: Path, prefix: str) -> int:
    """They count as in use, but the kernel drops them to make room."""
    counts = re.findall(rf"^{prefix}(?:in)?active_file (\d+)", (group / "memory.stat").read_text(), re.M)
    return sum(map(int, counts))
