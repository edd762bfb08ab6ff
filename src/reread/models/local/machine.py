"""Find the memory and cores that this process may use. A container sees the host's, so cgroups are read."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")

# These name the limit, the use, and the file cache within that use, for cgroups v2 and then v1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ("active_file", "inactive_file")),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
)


def free_memory() -> int:
    """Return the bytes that can be taken without swapping or being killed."""
    free = [psutil.virtual_memory().available]
    for group in _groups("memory"):
        for limit, used, cache in _MEMORY_FILES:
            # The controller may be missing, or the limit may be "max".
            with contextlib.suppress(OSError, ValueError):
                unused = int((group / limit).read_text()) - int((group / used).read_text())
                stats = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                free.append(unused + sum(int(stats.get(name, 0)) for name in cache))
    return max(0, min(free))


def cores() -> int:
    """llama.cpp's threads wait for each other, so one too many slows it severalfold."""
    counts = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        counts.append(len(os.sched_getaffinity(0)))
    for group in _groups("cpu"):
        for files in (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")):
            with contextlib.suppress(OSError, ValueError):
                quota, period = (int(word) for name in files for word in (group / name).read_text().split())
                if quota > 0:
                    counts.append(math.floor(quota / period))
    return max(1, min(counts))


def _groups(controller: str) -> Iterator[Path]:
    """Yield our cgroup's folder and those above it, since each may set a limit."""
    try:
        lines = _MEMBERSHIP.read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (_CGROUPS / controllers / folder for folder in (own, *own.parents))
