"""How much memory this process can still take."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

GB = 10**9
# By controller: where it is mounted, then the names of the limit, the use, and the reclaimable parts of the use.
_CGROUPS = {
    "": ("", "memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def free_memory(root: Path = Path("/")) -> int:
    """Return the bytes available, within the limits of this process's cgroup and of those above it."""
    return max(0, min([psutil.virtual_memory().available, *_cgroup_room(root)]))


def _cgroup_room(root: Path) -> Iterator[int]:
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controller, name in (line.split(":", 2) for line in lines):
        if controller not in _CGROUPS:
            continue
        mount, limit, use, reclaimable = _CGROUPS[controller]
        group = Path(name.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / mount / part for part in (group, *group.parents)):
            # A group without a limit has no such file, or "max" in it.
            with suppress(OSError, ValueError):
                room = int((folder / limit).read_text()) - int((folder / use).read_text())
                stats = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                yield room + sum(int(stats.get(key, 0)) for key in reclaimable)
