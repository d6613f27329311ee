"""What both kinds of worker share: the links to the supervisor and to Redis, and knowing when to leave."""

from collections.abc import Iterator
from dataclasses import dataclass

import psutil
from setproctitle import setproctitle

from rerail.info import Outcome
from rerail.processes import sleep
from rerail.settings import Settings
from rerail.worker import offspring
from rerail.worker.feed import Feed
from rerail.worker.journal import CROWDED, ORDER, Journal, Order
from rerail.worker.line import Line

_STAGGER = 0.1


@dataclass(frozen=True)
class Assignment:
    """What the supervisor gives a new worker."""

    pool: str
    owner: str
    slot: int
    queues: list[str]
    journal_fd: int
    line_fd: int
    ticket_fds: tuple[int, int]


class Shift:
    def __init__(self, settings: Settings, assignment: Assignment, journal: Journal, line: Line, feed: Feed) -> None:
        self.journal, self.line, self.feed = journal, line, feed
        self.leaving = False
        self.stays_despite: str | None = None
        """A reason to leave, which waits for room in the slot."""
        self._slot, self._owner = assignment.slot, assignment.owner
        # Each slot has limits of its own, a little below the settings, so that workers don't all leave at once.
        share = 1 - _STAGGER * (assignment.slot % settings.workers) / settings.workers
        self.jobs_left = max(1, round(settings.max_jobs * share)) if settings.max_jobs else 1 << 62
        self._max_memory = settings.max_memory and settings.max_memory * share
        self._process = psutil.Process()
        self._helpers = self._offspring()
        self._title = ""

    @property
    def working(self) -> bool:
        return self.journal.words[ORDER] == Order.WORK and not self.leaving

    @property
    def over(self) -> bool:
        return self.journal.words[ORDER] >= Order.RETIRE or self.leaving

    @property
    def crowded(self) -> bool:
        return bool(self.journal.words[CROWDED])

    def await_first_order(self) -> None:
        """Redis knows nothing of this worker before the supervisor says so."""
        self.show("ready")
        while not (self.working or self.over):
            sleep([self.line.fd], 1)
            self.line.receive()

    def leave(self, reason: str, *, even_if_crowded: bool = False) -> None:
        """Take no more jobs. The supervisor starts a replacement at once."""
        if self.crowded and not even_if_crowded:
            self.stays_despite = reason
        elif not self.leaving:
            self.leaving = True
            self.line.send("leaving", reason)

    def count_jobs(self, count: int) -> None:
        self.jobs_left -= count
        if self.jobs_left <= 0:
            self.leave("max_jobs")

    def check_memory(self) -> None:
        if self._max_memory and self._process.memory_info().rss > self._max_memory:
            self.leave("max_memory")

    def after_stop(self) -> None:
        """The processes that a stopped job started must go with it, and they go with this worker."""
        if not self.leaving and self._offspring() - self._helpers:
            self.leave("stopped_job")

    def stops(self) -> Iterator[tuple[bytes, float, Outcome]]:
        """Read the line. Uid, time of the lease and outcome of each job that is to stop."""
        return ((m[1], m[2], Outcome(m[3])) for m in self.line.receive() if m[0] == "stop")

    def show(self, activity: str) -> None:
        if activity != self._title:
            self._title = activity
            setproctitle(f"rerail: worker {self._slot} [{activity}]")

    def _offspring(self) -> set[int]:
        return {child.pid for child in self._process.children(recursive=True)} | offspring.marked(self._owner)
