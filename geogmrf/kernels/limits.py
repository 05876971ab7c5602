"""The cores and memory that this process may use, as containers and batch schedulers limit them.

Dask reads some of these, but it is optional, and knows neither ``ulimit -v`` nor a limit on a parent
control group, which is where SLURM puts it.
"""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of all above it, in cgroups v1 or v2."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            mount = _CGROUPS / controller if controllers else _CGROUPS
            yield from (mount / folder for folder in (group, *group.parents))


def _words(folder: Path, *names: str) -> list[str]:
    """The contents of those files that can be read."""
    words = []
    for name in names:
        with suppress(OSError):
            words += (folder / name).read_text().split()
    return words


@cache
def cpu_quota() -> float:
    """In whole cores, or infinite."""
    quotas = (_words(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for group in _groups("cpu"))
    limited = (words for words in quotas if words and words[0].isdigit())
    return min((math.ceil(int(quota) / int(period)) for quota, period in limited), default=math.inf)


def available_bytes() -> int:
    """The memory that can still be taken."""
    return max(0, min(*_left_in_system(), *_left_in_groups(), sys.maxsize))


def _left_in_system() -> Iterator[int]:
    if find_spec("psutil") is None:  # A GPU image that holds only the numerical packages.
        yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return
    import psutil

    yield psutil.virtual_memory().available
    if sys.platform == "linux":
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            yield limit - process.memory_info().vms


def _left_in_groups() -> Iterator[int]:
    for group in _groups("memory"):
        limits = _words(group, "memory.max", "memory.high", "memory.limit_in_bytes")
        # Version 1 writes "no limit" as a huge number.
        if not (limits := [limit for limit in limits if limit.isdigit() and int(limit) < 2**62]):
            continue
        words = _words(group, "memory.stat")
        # Cached files count as used too, but make way.
        statistics = dict(zip(words[::2], words[1::2], strict=True))
        used = int(statistics.get("anon", statistics.get("total_rss", 0)))
        yield from (int(limit) - used for limit in limits)
