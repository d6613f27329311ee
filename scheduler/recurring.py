"""Firing the schedules that live pools declare."""

import time
from dataclasses import dataclass

from rerail.errors import RerailError
from rerail.logs import log
from rerail.manifest import Schedule
from rerail.outage import Outage
from rerail.store import fleet, upkeep
from rerail.store.calls import together
from rerail.store.store import Store

_AFTER_FAILURE = 0.25
_RECHECK_EVERY = 60.0
"""Redis's clock decides, and it may be set while this process sleeps."""


@dataclass
class _Entry:
    schedule: Schedule
    since: float | None = None
    at: float = 0.0


class Recurring:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._digest = b""
        self._entries: list[_Entry] = []
        self._next = float("inf")
        self._outage = Outage("schedules")

    def follow(self, digest: bytes) -> None:
        """Reread the schedules if they have changed."""
        if digest != self._digest:
            self._entries = [_Entry(each) for each in self._store.link.run(fleet.declared_schedules(self._store))]
            self._digest, self._next = digest, 0.0

    def turn(self) -> float:
        """Returns when to turn again, on the monotonic clock."""
        now = time.monotonic()
        if now < self._next:
            return self._next
        due = [entry for entry in self._entries if entry.at <= now]
        ticks = self._store.link.run(together(upkeep.tick(self._store, each.schedule, each.since) for each in due))
        now = time.monotonic()
        for entry, tick in zip(due, ticks, strict=True):
            if isinstance(tick, RerailError):
                self._outage.failed(tick)
                entry.at = now + _AFTER_FAILURE
                continue
            entry.since = tick.since
            entry.at = now + min(entry.schedule.timing.next_after(tick.since) - tick.now, _RECHECK_EVERY)
            if tick.done == "skipped":
                log.info("tick skipped: the last run isn't finished, or its key is taken", schedule=entry.schedule.name)
        if not any(isinstance(tick, RerailError) for tick in ticks):
            self._outage.over()
        self._next = min((entry.at for entry in self._entries), default=float("inf"))
        return self._next
