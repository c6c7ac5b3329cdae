"""The cores and memory that this process may use, which may be fewer than the machine has."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The least that CPU affinity, control groups and a Slurm allocation allow."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _control_groups("cpu"):
        match _numbers(folder / "cpu.max", folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us"):
            case [quota, period]:
                limits.append(quota // period)
    return max(1, int(min(*limits, _slurm_cores() or math.inf)))


def usable_memory() -> int:
    """The least that the machine, control groups and a Slurm allocation allow, in bytes."""
    limits = [psutil.virtual_memory().total]
    for folder in _control_groups("memory"):
        limits += _numbers(folder / "memory.max", folder / "memory.limit_in_bytes")
    megabytes = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm_cores()
    return int(min(*limits, megabytes * 2**20 or math.inf))


def _slurm_cores() -> int:
    return _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE")


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and its ancestors. Ray reads only the topmost."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2 names none
            group = Path(path.lstrip("/"))
            yield from (_CGROUPS / controllers / each for each in (group, *group.parents))


def _numbers(*files: Path) -> list[int]:
    """The numbers in those of the files that exist. `max` and -1, which mean no limit, are left out."""
    numbers = []
    for file in files:
        with suppress(OSError):
            numbers += [int(word) for word in file.read_text().split() if word.isdecimal()]
    return numbers
