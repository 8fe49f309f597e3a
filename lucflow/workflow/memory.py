"""The memory limit of a run, and the check that a study's grid fits in it."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from lucflow.core.errors import StudyError

RUN_BYTES_PER_CELL = 130  # measured on `realise`, with three transitions from each class
CHECK_BYTES_PER_CELL = 5  # for reading the maps, plus one byte for each map
_FILESYSTEM_ROOT = Path("/")


def _iter_cgroup_limits() -> Iterator[int]:
    """Yield the limits in bytes of this process's cgroup and its ancestors, in cgroup v1 or v2."""
    with suppress(OSError):
        for line in (_FILESYSTEM_ROOT / "proc/self/cgroup").read_text("utf-8").splitlines():
            _, controllers, group = line.split(":", 2)
            mount_point = _FILESYSTEM_ROOT / "sys/fs/cgroup" / controllers
            file_name = "memory.limit_in_bytes" if controllers else "memory.max"
            for directory in (Path(f".{group}"), *Path(f".{group}").parents):
                with suppress(OSError, ValueError):  # another controller, or the value "max"
                    yield int((mount_point / directory / file_name).read_bytes())


def _get_slurm_limit() -> int:
    """Return the memory of the Slurm allocation in bytes; 0 if there is none."""
    mib_per_node, mib_per_cpu, cpu_count = (
        int(os.environ.get(f"SLURM_{name}", 0))
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return (mib_per_node or mib_per_cpu * cpu_count) * 2**20


def get_memory_limit_mb() -> int:
    """Return the minimum of the machine's memory, the Slurm allocation and the cgroup limits."""
    limits = [psutil.virtual_memory().total, _get_slurm_limit(), *_iter_cgroup_limits()]
    return int(min(filter(None, limits))) // 10**6


def get_peak_memory_mb() -> int:
    """Return the peak resident set size of this process."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset >> 20
    import resource  # Windows does not have this module

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak >> (20 if sys.platform == "darwin" else 10)  # bytes on macOS, else KiB


def validate_grid_size(shape: tuple[int, int], bytes_per_cell: int, hint: str = "") -> None:
    """Raise StudyError, with `hint` appended, if a grid of `shape` exceeds the memory limit."""
    limit_bytes = get_memory_limit_mb() * 10**6
    if hasattr(psutil, "RLIMIT_AS"):
        address_space_limit, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
        if address_space_limit > 0:
            limit_bytes = min(limit_bytes, address_space_limit)
    height, width = shape
    if (required_bytes := height * width * bytes_per_cell) > limit_bytes:
        raise StudyError(
            f"The maps' grid of {height:,} × {width:,} cells needs about "
            f"{required_bytes / 1e9:,.1f} GB of memory, and {limit_bytes / 1e9:,.1f} GB can be "
            f"used here. Clip the maps, or resample them to larger cells.{hint}"
        )
