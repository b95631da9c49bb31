"""The memory that this process may still use, on a machine, in a container or in a job."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# Smaller results are not worth a check of the memory.
_CHECKED_BYTES = 2**26


class _CgroupNames(NamedTuple):
    """Where a control group states its limit, its use, and the file cache that it can give up."""

    limit_file: str
    use_file: str
    cache_entry: str


# By the controller's name in `MEMBERSHIP`, which is empty in version 2 of Linux's control groups.
_CGROUP_NAMES = {
    "": _CgroupNames("memory.max", "memory.current", "inactive_file"),
    "memory": _CgroupNames("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def _room_in_cgroups() -> Iterator[int]:
    """The bytes left in each control group above this process that has a limit.

    A container sees its own group as the root, whatever path the process is said to have.
    """
    if not MEMBERSHIP.exists():
        return
    for line in MEMBERSHIP.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUP_NAMES:
            continue
        names, own_group = _CGROUP_NAMES[controller], Path(path.lstrip("/"))
        for group in (own_group, *own_group.parents):
            folder = CGROUPS / controller / group
            try:
                limit = int((folder / names.limit_file).read_text())
                used = int((folder / names.use_file).read_text())
                entries = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            except OSError, ValueError:  # the group is not visible, or its limit is "max"
                continue
            yield limit - used + int(entries.get(names.cache_entry, 0))


def _slurm_setting(name: str) -> int:
    """The number in one of Slurm's environment variables, or 0 if it holds none."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdigit() else 0


def _room_in_slurm_job() -> Iterator[int]:
    """The bytes left of a Slurm job's request, which some clusters enforce without a cgroup."""
    mebibytes = _slurm_setting("MEM_PER_NODE")
    if not mebibytes:
        mebibytes = _slurm_setting("MEM_PER_CPU") * _slurm_setting("CPUS_ON_NODE")
    if mebibytes:
        yield mebibytes * 2**20 - psutil.Process().memory_info().rss


def available_memory() -> int:
    """The bytes that are free on the machine and within any limit of a container or a job."""
    rooms = [psutil.virtual_memory().available, *_room_in_cgroups(), *_room_in_slurm_job()]
    return max(min(rooms), 1)


class TooLargeError(MemoryError, ValueError):
    """A result would not fit in the memory that is available."""


def require_memory(n_floats: int, what: str, remedy: str) -> None:
    """Refuse, before allocating, a result of `n_floats` numbers that cannot fit."""
    needed = 8 * n_floats
    if needed > _CHECKED_BYTES and needed > (available := available_memory()):
        raise TooLargeError(
            f"{what} needs {needed / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB is "
            f"available. {remedy}"
        )
