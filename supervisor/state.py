"""All that a supervisor knows of its pool. A reload carries it across the exec, so it is plain data."""

import os
import socket
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from rerail.worker.journal import BUSY, JournalReader
from rerail.worker.line import Line

MOST_PER_SLOT = 5
"""Processes, counting those that are retiring but still in a job."""


def new_tag() -> str:
    """Pids come round again, and repeat across containers."""
    return os.urandom(4).hex()


def process_name(pid: int, tag: str) -> str:
    return f"{socket.gethostname()}:{pid}:{tag}"


@dataclass
class Worker:
    pid: int
    name: str
    slot: int
    generation: int
    queues: list[str]
    journal_fd: int
    line_fd: int
    far_line_fd: int
    """The worker's end. Were it closed, a send after the worker's exit would discard what the worker last said."""
    ticket_fd: int
    serial: bool
    born: float = field(default_factory=time.monotonic)
    ready: bool = False
    failure: str | None = None
    """Why it couldn't start."""
    registered: list[str] = field(default_factory=list)
    """The queues in which Redis has its owner record."""
    retiring: bool = False
    busy_at: float = 0.0
    """When it was last seen busy, or told to retire."""
    killed: str | None = None
    """Why the supervisor killed it."""
    stops: dict[bytes, tuple[float, str, float]] = field(default_factory=dict)
    """By uid, the jobs that were told to stop: time of the lease, outcome, when."""
    check_at: float = 0.0
    taken_back: float = 0.0
    look_at: float = 0.0
    progress: str = ""
    same_for: int = 0
    """How many looks in a row have found the same `progress`."""
    debts: dict[str, list[bytes]] = field(default_factory=dict)
    """By queue, the endings that the supervisor has to settle for it."""
    alive: bool = True
    """A dead worker is kept until Redis has confirmed its debts and its release. `queues` shrinks as it does."""

    @cached_property
    def journal(self) -> JournalReader:
        return JournalReader(self.journal_fd)

    @cached_property
    def line(self) -> Line:
        return Line(self.line_fd)

    @property
    def state(self) -> str:
        if self.retiring:
            return "retiring"
        if not self.registered:
            return "starting"
        return "busy" if self.journal.words[BUSY] else "idle"

    @property
    def fds(self) -> list[int]:
        return [self.journal_fd, self.line_fd, self.far_line_fd, self.ticket_fd] if self.alive else []

    def close(self) -> None:
        self.journal.close()
        self.line.close()
        os.close(self.far_line_fd)
        os.close(self.ticket_fd)
        self.alive = False


@dataclass
class Pool:
    target: int
    burst: bool
    command: list[str]
    start_directory: str
    """Both as they were typed, so that a reload follows a `current` link afresh."""
    lock_fd: int
    status_fd: int
    control_fd: int
    metrics_fd: int | None = None
    id: str = field(default_factory=lambda: process_name(os.getpid(), new_tag()))
    started_at: float = field(default_factory=time.time)
    generation: int = 1
    started: bool = False
    """It has had all of its workers running, once."""
    paused: bool = False
    stopping: bool = False
    workers: list[Worker] = field(default_factory=list)
    helpers: dict[str, int] = field(default_factory=dict)
    restarts: dict[str, int] = field(default_factory=dict)
    reload_clients: list[int] = field(default_factory=list)
    """Connections that wait for the outcome of the reload under way."""

    @property
    def alive(self) -> list[Worker]:
        return [worker for worker in self.workers if worker.alive]

    @property
    def new(self) -> list[Worker]:
        return [worker for worker in self.alive if not worker.retiring and worker.generation == self.generation]

    @property
    def old(self) -> list[Worker]:
        return [worker for worker in self.alive if not worker.retiring and worker.generation != self.generation]

    @property
    def fds(self) -> list[int]:
        own = [self.lock_fd, self.status_fd, self.control_fd, self.metrics_fd, *self.reload_clients]
        return [fd for fd in own if fd is not None] + [fd for worker in self.workers for fd in worker.fds]

    @property
    def full_slots(self) -> set[int]:
        """Those whose worker might get no replacement."""
        counts = Counter(worker.slot for worker in self.alive)
        all_full = counts.total() >= MOST_PER_SLOT * self.target
        return {slot for slot, count in counts.items() if all_full or count >= MOST_PER_SLOT}

    def retire(self, worker: Worker, restart_reason: str | None = None) -> None:
        if not worker.retiring:
            worker.retiring, worker.busy_at = True, time.monotonic()
            if restart_reason and not self.stopping:
                self.restarts[restart_reason] = self.restarts.get(restart_reason, 0) + 1
