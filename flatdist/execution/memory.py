"""How much memory this process may use."""

from contextlib import suppress
from pathlib import Path

import psutil


def memory_limit(root: Path = Path("/")) -> int:
    """Return the bytes of the host, or the least that a control group above this process allows.

    Dask looks at the top group alone, which misses the limit of a SLURM job or a systemd unit.
    """
    limits, groups = [psutil.virtual_memory().total], []
    with suppress(OSError):  # only Linux has them
        groups = (root / "proc/self/cgroup").read_text().splitlines()
    for _, controllers, group in (line.split(":", 2) for line in groups):
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # versions 1 and 2
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # out of a container's sight, or "max"
                limits.append(
                    int((root / "sys/fs/cgroup" / controllers / folder / name).read_text())
                )
    return min(limits)
