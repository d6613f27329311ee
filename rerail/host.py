"""What this machine offers, for the settings whose defaults depend on it."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def working_directory() -> str:
    """As the shell entered it, so that a `current` link is still a link and a reload can follow it."""
    entered = os.environ.get("PWD", "")
    with suppress(OSError):
        if os.path.isabs(entered) and os.path.samefile(entered, "."):
            return entered
    return os.getcwd()


def usable_cpus(root: Path = Path("/")) -> int:
    """The CPUs that this process may run on, or fewer if a cgroup's quota allows less."""
    return min([os.cpu_count() or 1, len(os.sched_getaffinity(0)), *map(math.ceil, _quotas(root))])


def _quotas(root: Path) -> Iterator[float]:
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        if not controllers:
            mount, files = root / "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # no such group in this container, or a quota of "max"
                quota, period = map(int, " ".join((mount / group / name).read_text() for name in files).split())
                if quota > 0:
                    yield quota / period
