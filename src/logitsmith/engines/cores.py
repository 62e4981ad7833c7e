"""Counts the processor cores that this process can keep busy."""

import os
from contextlib import suppress
from pathlib import Path


def usable_cores() -> int:
    return max(1, min(_physical_cores(), _cpu_quota()))


def _physical_cores() -> int:
    """Counts the cores that this process may use. The hardware threads of a core count once."""
    with suppress(AttributeError, OSError):
        siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
        return len({Path(siblings.format(cpu)).read_text() for cpu in os.sched_getaffinity(0)})
    return (os.cpu_count() or 2) // 2


def _cpu_quota(root: Path = Path("/sys/fs/cgroup")) -> int:
    """Returns a container's CPU limit in cores, under cgroups 2 or 1."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            text = " ".join((root / name).read_text() for name in names)
            quota, period = map(int, text.split())
            if quota > 0:
                return quota // period
    return os.cpu_count() or 1
