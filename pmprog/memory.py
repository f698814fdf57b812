"""The memory that a job can still take, within the limits of any container or cluster."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# For versions 2 and 1 of Linux's control groups, by the controller's name: the files of the limit
# and of the use, and the statistic of file cache, which is counted as used but is freed on demand.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def _room_in_groups(root: Path) -> Iterator[int]:
    """Under each limit on this process's group or one above it, where schedulers put theirs."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller not in _GROUP_FILES:
            continue
        limit, usage, cache = _GROUP_FILES[controller]
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controller / level
            with suppress(OSError, ValueError):  # the group is hidden, or its limit is "max"
                room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield room + int(stats.get(cache, 0))


def _room_in_address_space() -> Iterator[int]:
    """Under `ulimit -v`, which is how Grid Engine limits a job."""
    if psutil.LINUX:
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            yield limit - process.memory_info().vms


def free_bytes(root: Path = Path("/")) -> int:
    """`root` is that of the file system."""
    available = psutil.virtual_memory().available
    return max(min([available, *_room_in_groups(root), *_room_in_address_space()]), 0)
