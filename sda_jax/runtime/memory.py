"""The memory that this process may still use, on a machine, in a container or in a job."""

import os
from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For each controller's name in `MEMBERSHIP`, which is empty in version 2 of Linux's control groups:
# the files of a group's limit and of its use, and the entry of the file cache that it can give up.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def _room_in_cgroups() -> Iterator[int]:
    """The bytes left in each control group above this process that has a limit.

    A container sees its own group as the root, whatever path the process is said to have.
    """
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit_file, use_file, cache_entry = _CGROUP_FILES[controller]
        for group in (own := Path(path.lstrip("/")), *own.parents):
            folder = CGROUPS / controller / group
            try:
                limit, used = (int((folder / x).read_text()) for x in (limit_file, use_file))
                entries = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            except (OSError, ValueError):  # the group is not visible, or its limit is "max"
                continue
            yield limit - used + int(entries.get(cache_entry, 0))


def _room_in_slurm_job() -> Iterator[int]:
    """The bytes left of a Slurm job's request, which some clusters enforce without a cgroup."""
    per_node, per_cpu, cpus = (
        int(value) if (value := os.environ.get(f"SLURM_{name}", "")).isdigit() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if mebibytes := per_node or per_cpu * cpus:
        yield mebibytes * 2**20 - psutil.Process().memory_info().rss


def available_memory() -> int:
    """The bytes that are free on the machine and within any limit of a container or a job."""
    return max(
        min([psutil.virtual_memory().available, *_room_in_cgroups(), *_room_in_slurm_job()]), 1
    )


# Smaller results are not worth a check of the memory.
_CHECKED_BYTES = 2**26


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
