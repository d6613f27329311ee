"""Where a worker's next batch comes from: which queue to ask, and how to wait when none has work."""

import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from itertools import count, cycle

from rerail.errors import RerailError
from rerail.outage import Outage
from rerail.store.calls import together
from rerail.store.endings import lease_of
from rerail.store.leases import Owner, Request
from rerail.store.scripts import MAX_START_DELAY
from rerail.store.store import Store
from rerail.store.wakeups import LOOK_EVERY, WorkerWakeups, have_work
from rerail.worker.desk import RETRY_AFTER, Desk
from rerail.worker.run import Batch

Sleep = Callable[[list[int], float], list[int]]
"""Waits for some descriptors to be readable, for so many seconds at most, and returns those that are."""

_START_WITHIN = 0.05
_GATHER_FOR = 0.001
"""Workers that keep up with a stream of short jobs would take them in ones and twos, and crowd its producers out of
Redis. So a lease that finds several jobs and leaves none is followed by no other for this long."""


class Feed:
    def __init__(self, store: Store, owner: Owner, queues: Sequence[str], *, strict: bool, serial: bool) -> None:
        outage = Outage("Redis")
        # On a Cluster one queue may be away while the others work.
        self.desks = {
            queue: Desk(store, owner, queue, Outage(f"Redis for queue {queue}") if store.link.clustered else outage)
            for queue in queues
        }
        self._link, self._strict, self._serial = store.link, strict, serial
        self._wakeups = WorkerWakeups(store, owner.name, queues)
        self._have_work = have_work(store, queues)
        self._numbers = count(1)
        self._audits = cycle(self.desks.values())
        self._round: deque[Desk] = deque()
        self._may_have_work = True
        self._look_at = self._gather_until = 0.0
        self._start_within = _START_WITHIN

    @property
    def unsettled(self) -> bool:
        return any(desk.unsettled for desk in self.desks.values())

    def ended_uids(self) -> set[bytes]:
        """Of the jobs that have ended, but aren't settled yet."""
        return {lease_of(ending)[0] for desk in self.desks.values() for ending in desk.endings}

    def allow_later_starts(self) -> None:
        self._start_within = min(self._start_within * 2, MAX_START_DELAY)

    def next(self, limit: int, running: Collection[bytes] = ()) -> Batch | None:
        """Settle what has ended, and lease up to `limit` jobs of one queue."""
        now = time.monotonic()
        if now < self._gather_until:
            time.sleep(self._gather_until - now)
            now = time.monotonic()
        settling = [desk for desk in self.desks.values() if desk.unsettled and desk.rest_until <= now]
        if now >= self._look_at:
            self._look_at, self._may_have_work = now + LOOK_EVERY, True
            self._start_within = max(_START_WITHIN, self._start_within * 0.8)
            # An exchange with each queue in turn finds the leases that a failover has brought back.
            if (audited := next(self._audits)) not in settling:
                settling.append(audited)
        if not limit or not (self._may_have_work or settling):
            return self._exchange(settling, None, 0, running)
        if not self._round:
            self._round.extend(self._look())
        while self._round:
            desk = self._round.popleft()
            if desk.rest_until > now:
                continue
            batch = self._exchange(settling, desk, limit, running)
            settling = []
            if batch or desk.more:
                self._may_have_work = desk.more or len(self.desks) > 1
                if self._strict:
                    self._round.clear()
                if batch and self._caught_up_with_a_stream(batch):
                    self._gather_until = now + _GATHER_FOR
                return batch
            if desk.in_doubt and not self._link.clustered:
                self._rest_with(desk)
        self._may_have_work = False
        self._exchange(settling, None, 0, running)
        return None

    def wait(self, sleep: Sleep, fds: list[int], *, for_work: bool) -> None:
        """Return when there may be something for `next` to do, or one of `fds` is readable."""
        now = time.monotonic()
        until = self._look_at
        for desk in self.desks.values():
            if desk.unsettled:
                until = min(until, desk.rest_until)
            elif desk.rest_until > now - RETRY_AFTER:
                until = self._look_at = min(until, max(desk.rest_until, now + 0.05))
        if until <= now or (for_work and self._may_have_work):
            return
        if not for_work:
            self._wakeups.excuse()
        for fd in sleep(fds + self._wakeups.listen() if for_work else fds, until - now):
            if queue := self._wakeups.heard(fd):
                self._may_have_work = True
                self._round.append(self.desks[queue])

    def stop_waiting(self) -> None:
        self._wakeups.excuse()

    def _caught_up_with_a_stream(self, batch: Batch) -> bool:
        """Jobs under a running limit don't count: more may be waiting for their slots."""
        if len(batch.uids) == 1 or any(desk.more for desk in self.desks.values()):
            return False
        return not any(note.has_slot for note in batch.notes.values())

    def _rest_with(self, doubtful: Desk) -> None:
        """What it may have leased would otherwise wait behind a job from another queue, however long."""
        for desk in self.desks.values():
            desk.rest_until = doubtful.rest_until

    def _look(self) -> list[Desk]:
        """The queues that may have work, in the order to ask them."""
        desks = list(self.desks.values())
        if len(desks) == 1:
            return desks
        replies = self._link.call_many(self._have_work)
        for desk, reply in zip(desks, replies, strict=True):
            if isinstance(reply, RerailError):
                desk.rest_until = time.monotonic() + RETRY_AFTER
        return [desk for desk, reply in zip(desks, replies, strict=True) if reply == 1]

    def _exchange(
        self, settling: list[Desk], desk: Desk | None, limit: int, running: Collection[bytes]
    ) -> Batch | None:
        ops = [each.exchange(self._wish, 0, running) for each in settling if each is not desk]
        if desk:
            ops.append(desk.exchange(self._wish, limit, running))
        if len(ops) <= 1:
            return self._link.run(ops[0]) if ops else None
        batch = None
        for result in self._link.run(together(ops)):
            if isinstance(result, RerailError):
                raise result
            batch = result
        if batch and (left := [each for each in settling if each is not desk and each.endings and not each.in_doubt]):
            self._exchange(left, None, 0, running)  # jobs that are handed back mustn't wait for this batch to end
        return batch

    def _wish(self, limit: int) -> Request:
        return Request(next(self._numbers), b"", 0, limit, self._serial, self._start_within)
