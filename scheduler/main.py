"""A scheduler process. Each pool has one, and the one that holds the lock does the work.

The lock only saves work. Every step checks its own condition in Redis, so a scheduler that can't reach the lock (on a
Cluster its primary may be down) carries on with the queues that it can reach.
"""

import os
import select
import signal
import time
from contextlib import suppress

from setproctitle import setproctitle

from rerail import logs
from rerail.errors import FormatTooNew, RerailError
from rerail.logs import log
from rerail.outage import Outage
from rerail.scheduler.chores import Chores
from rerail.scheduler.recurring import Recurring
from rerail.settings import Settings
from rerail.store import fleet
from rerail.store.policies import Retention
from rerail.store.store import Store
from rerail.store.wakeups import SchedulerWakeups

LOCK_TTL = 2.0
LOCK_EVERY = 0.5


class Scheduler:
    def __init__(self, store: Store, pool: str, queues: list[str], retention: Retention) -> None:
        self._store, self._pool, self._own_queues = store, pool, queues
        self._outage = Outage("the leader lock")
        self._chores = Chores(store, pool, retention)
        self._recurring = Recurring(store)
        self._wakeups = SchedulerWakeups(store)
        self._leading: bool | None = None
        """What the lock said when it last answered."""
        self._working = False
        self._lock_at = 0.0
        self._chores.serve(queues)

    def turn(self) -> float:
        """Do what is due. Returns the seconds until more is."""
        if (now := time.monotonic()) >= self._lock_at:
            self._lock_at = now + LOCK_EVERY  # counted from before the call, so that no pause follows a time-out
            self._contend()
        until = self._lock_at
        if self._working:
            until = min(until, self._recurring.turn(), self._chores.turn())
        return max(0.0, until - time.monotonic())

    def sleep(self, seconds: float, stop_fd: int) -> None:
        readable = select.select([stop_fd, *self._wakeups.listen(self._own_queues)], [], [], seconds)[0]
        for queue in self._wakeups.heard() if set(readable) - {stop_fd} else ():
            if queue:
                self._chores.wake(queue)
            if not queue or (self._leading and not self._chores.serves(queue)):
                self._lock_at = 0.0

    def resign(self) -> None:
        with suppress(RerailError):
            self._store.link.run(fleet.resign(self._store, self._pool))

    def _contend(self) -> None:
        try:
            lead = self._store.link.run(fleet.lead(self._store, self._pool, LOCK_TTL))
            leading = lead.leader == self._pool
            if leading:
                self._chores.serve(lead.queues)
                self._recurring.follow(lead.schedules_digest)
        except FormatTooNew:
            raise
        except RerailError as error:
            self._outage.failed(error)
            self._working = self._store.link.clustered
            return
        self._outage.over()
        if leading != bool(self._leading):
            log.info("leading" if leading else "no longer leading", pool=self._pool)
        if leading != self._leading:
            setproctitle(f"rerail: scheduler [{'leader' if leading else 'standby'}]")
        self._leading = self._working = leading


def schedule(settings: Settings, pool: str, queues: list[str], retention: Retention) -> int:
    stop_fd, stop = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    stopping: list[int] = []
    signal.signal(signal.SIGTERM, lambda *_: stopping.append(os.write(stop, b"!")))
    scheduler = Scheduler(Store.connect(settings, timeout=0.75, patience=0), pool, queues, retention)
    while not stopping:
        seconds = scheduler.turn()
        scheduler.sleep(seconds if logs.flush() else min(seconds, 0.02), stop_fd)
    scheduler.resign()
    return 0
