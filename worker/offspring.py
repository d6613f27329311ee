"""Finding every process that a worker has started, even one that has left its parent, group and session.

The worker marks itself with a resource limit that Linux no longer enforces. Unlike a variable in the environment,
that passes through every fork and exec.
"""

import resource
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha1

import psutil


def mark_self(worker: str) -> None:
    with suppress(ValueError):  # The hard limit is lower. Parent and group still find most processes.
        resource.setrlimit(psutil.RLIMIT_LOCKS, (_mark(worker), resource.RLIM_INFINITY))


def marked(worker: str) -> set[int]:
    """The pids, with the worker's own while it lives."""
    found, mark = set(), _mark(worker)
    for pid in psutil.pids():
        with suppress(OSError):
            if resource.prlimit(pid, psutil.RLIMIT_LOCKS)[0] == mark:
                found.add(pid)
    return found


def kill_all(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def _mark(worker: str) -> int:
    return int.from_bytes(sha1(worker.encode(), usedforsecurity=False).digest()[:7])
