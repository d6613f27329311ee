"""What the leader does for each queue: promote due jobs, reclaim lost ones, deliver follow-ups, trim."""

import heapq
import time
from collections.abc import Callable, Iterable

from rerail.errors import FormatTooNew, RerailError
from rerail.events import log_events
from rerail.outage import Outage
from rerail.store import upkeep
from rerail.store.calls import Op, together
from rerail.store.policies import Retention
from rerail.store.store import Store

LOOK_EVERY = 0.5
_TRIM_EVERY = 1.0
_AFTER_FAILURE = 0.25
_BREATHER = 0.0005
"""Between promotions, so that jobs that are due microseconds apart share a script."""

Chore = Callable[[str], Op[float]]
"""Does a bounded step for a queue, and returns the seconds until the next."""


class Chores:
    def __init__(self, store: Store, pool: str, retention: Retention) -> None:
        self._store, self._pool, self._retention = store, pool, retention
        self._chores: dict[str, Chore] = {"promote": self._promote, "reclaim": self._reclaim, "trim": self._trim}
        self._due: dict[tuple[str, str], float] = {}
        self._agenda: list[tuple[float, str, str]] = []
        """A heap. An entry counts only while `_due` agrees with it."""
        self._outboxes: set[str] = set()
        self._outage = Outage("the scheduler's work")
        self._failed_at = 0.0

    def serves(self, queue: str) -> bool:
        return ("promote", queue) in self._due

    def serve(self, queues: Iterable[str]) -> None:
        for queue in queues:
            for chore in () if self.serves(queue) else self._chores:
                self._plan(chore, queue, 0.0)

    def wake(self, queue: str) -> None:
        if self._due.get(("promote", queue), 0.0) > 0.0:
            self._plan("promote", queue, 0.0)

    def turn(self) -> float:
        """Returns when to turn again, on the monotonic clock."""
        now, due = time.monotonic(), {}
        while self._agenda and self._agenda[0][0] <= now:
            at, chore, queue = heapq.heappop(self._agenda)
            if self._due[chore, queue] == at:
                due[chore, queue] = self._chores[chore](queue)
        results = self._store.link.run(together(due.values()))
        now = time.monotonic()
        for (chore, queue), result in zip(due, results, strict=True):
            self._plan(chore, queue, now + (self._failed(result) if isinstance(result, RerailError) else result))
        while self._outboxes:
            self._deliver(self._outboxes.pop())
        if now - self._failed_at > 2 * _TRIM_EVERY:
            self._outage.over()
        return self._agenda[0][0] if self._agenda else now + LOOK_EVERY

    def _plan(self, chore: str, queue: str, at: float) -> None:
        self._due[chore, queue] = at
        heapq.heappush(self._agenda, (at, chore, queue))

    def _promote(self, queue: str) -> Op[float]:
        # Redis announces whatever comes due within twice the time to the next look, so a late look misses nothing.
        next_in, outbox = yield from upkeep.promote(self._store, queue, 2 * LOOK_EVERY)
        if outbox:
            self._outboxes.add(queue)
        return 0.0 if next_in <= 0 else min(max(next_in, _BREATHER), LOOK_EVERY)

    def _reclaim(self, queue: str) -> Op[float]:
        more, events = yield from upkeep.reclaim(self._store, queue, self._pool)
        log_events(queue, events)
        return 0.0 if more else LOOK_EVERY

    def _trim(self, queue: str) -> Op[float]:
        return 0.0 if (yield from upkeep.trim(self._store, queue, self._retention)) else _TRIM_EVERY

    def _deliver(self, queue: str) -> None:
        try:
            if self._store.link.run(upkeep.deliver_follow_ups(self._store, queue)):
                self.wake(queue)
        except RerailError as error:
            self._failed(error)

    def _failed(self, error: RerailError) -> float:
        if isinstance(error, FormatTooNew):
            raise error
        self._outage.failed(error)
        self._failed_at = time.monotonic()
        return _AFTER_FAILURE
