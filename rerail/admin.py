"""What operators can see and do. The command line and the web are fronts on this, and it needs no app code."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import batched
from typing import NamedTuple, TypeVar

from rerail.codec import Codec
from rerail.errors import JobNotFound, RerailError, suggest
from rerail.info import JobInfo, State
from rerail.manifest import Schedule
from rerail.names import check_name, check_queue
from rerail.overview import (
    CircuitInfo,
    FailureGroup,
    Filter,
    Minute,
    Page,
    PoolInfo,
    PublishedTask,
    QueueInfo,
    ScheduleInfo,
)
from rerail.settings import Settings
from rerail.store import changes, fleet, listing, policies, queues, reads
from rerail.store.calls import Op, all_of
from rerail.store.listing import Position
from rerail.store.records import job_id, split_id
from rerail.store.store import Store, moment

T = TypeVar("T")

_PAGE_SECONDS = 0.08
_STEP = 1000


class UnknownName(RerailError):
    """There is no such queue or circuit."""


class Changed(NamedTuple):
    done: int
    refused: dict[str, RerailError]
    """By id."""


def oldest_first(filter: Filter, ids: Iterable[str]) -> list[str]:
    """What `Admin.ids` found with this filter, in the order in which the jobs should run again."""
    newest_first = filter.failure or listing.narrowed(filter).state in (State.DEAD, State.CANCELLED)
    return list(ids)[:: -1 if newest_first else 1]


class Admin:
    def __init__(self, store: Store, codec: Codec | None = None) -> None:
        self.store = store
        self._codec = codec or Codec()
        self._run = store.link.run

    @classmethod
    def connect(cls, settings: Settings) -> "Admin":
        return cls(Store.connect(settings))

    def now(self, queue: str | None = None) -> datetime:
        """By Redis's clock, which stamps the jobs."""
        return moment(self._run(fleet.now(self.store, queue or "default")))

    def job(self, id: str, depth: reads.Depth = "all") -> JobInfo:
        return self._run(reads.one(self.store, id, depth)).info(self._codec)

    def jobs(self, filter: Filter, depth: reads.Depth = "all") -> Iterator[JobInfo]:
        """Lazy. A job that changes state meanwhile may be missed."""
        for at, uids in self._distinct(filter, 200):
            for some in batched(uids, 50):
                yield from self._read(at, some, depth)

    def ids(self, filter: Filter) -> Iterator[str]:
        return (job_id(at.queue, uid) for at, uids in self._distinct(filter, _STEP) for uid in uids)

    def page(self, filter: Filter, cursor: str | None = None, limit: int = 50) -> Page:
        """Brief jobs. A page comes back short rather than late."""
        jobs: dict[str, JobInfo] = {}
        give_up = time.monotonic() + _PAGE_SECONDS
        start = Position.decode(cursor) if cursor else None
        for at, uids, following in self._scan(filter, start, lambda: limit - len(jobs)):
            jobs.update((job.id, job) for job in self._read(at, uids, "brief"))
            if len(jobs) >= limit or time.monotonic() > give_up:
                return Page(list(jobs.values()), following.encode() if following else None)
        return Page(list(jobs.values()), None)

    def count(self, filter: Filter) -> tuple[int, bool]:
        """How many jobs were found in the time that a page may take, and whether those are all."""
        found: set[str] = set()
        give_up = time.monotonic() + _PAGE_SECONDS
        for _, uids, following in self._scan(filter, None, lambda: _STEP):
            found.update(uids)
            if following and time.monotonic() > give_up:
                return len(found), False
        return len(found), True

    def change(
        self,
        action: changes.Action,
        ids: Sequence[str],
        *,
        state: State | None = None,
        spread: float = 0.0,
        progress: Callable[[int], object] = lambda count: None,
    ) -> Changed:
        """Retry, cancel or delete the jobs, or those of them that are still in `state`.

        Retries are `spread` evenly over that many seconds. `progress` is told the size of each step.
        """
        by_queue: dict[str, list[str]] = {}
        refused: dict[str, RerailError] = {}
        distinct = dict.fromkeys(ids)
        for id in distinct:
            try:
                queue, uid = split_id(id)
                by_queue.setdefault(queue, []).append(uid)
            except JobNotFound as error:
                refused[id] = error
        began = time.monotonic()
        for queue, uids in by_queue.items():
            gap = spread / len(uids)
            for number, some in enumerate(batched(uids, _STEP)):
                delay = max(0.0, number * _STEP * gap - (time.monotonic() - began))
                refused |= self._run(changes.change(self.store, action, queue, some, state, delay, gap))
                progress(len(some))
        return Changed(len(distinct) - len(refused), refused)

    def failures(self, queue: str | None = None) -> list[FailureGroup]:
        """The largest group first."""
        groups = [group for some in self._each(listing.failure_groups, queue) for group in some]
        return sorted(groups, key=lambda group: (-group.count, group.id))

    def queue_names(self) -> list[str]:
        return self._run(fleet.queue_names(self.store))

    def queues(self) -> list[QueueInfo]:
        return self._each(queues.describe)

    def tasks(self) -> dict[str, PublishedTask]:
        """Those that pools have published, by name and alias. A task's own queue has the last word."""
        tasks: dict[str, PublishedTask] = {}
        names = self.queue_names()
        for queue, found in zip(
            names, self._run(all_of([policies.published(self.store, n) for n in names])), strict=True
        ):
            tasks |= {name: task for name, task in found.items() if name not in tasks or task.queue == queue}
        return tasks

    def circuits(self) -> list[CircuitInfo]:
        """The open ones, up to 100 groups of each."""
        return [circuit for some in self._each(queues.open_circuits) for circuit in some]

    def pools(self) -> list[PoolInfo]:
        return self._run(fleet.pools(self.store))

    def schedules(self, schedules: Iterable[Schedule] | None = None) -> list[ScheduleInfo]:
        """By default, those that live pools declare."""
        if schedules is None:
            schedules = self._run(fleet.declared_schedules(self.store))
        return self._run(fleet.describe_schedules(self.store, schedules))

    def last_day(self, queue: str | None = None) -> list[Minute]:
        """1,440 minutes, oldest first, of one queue or summed over all."""
        days = [day for day in self._each(queues.last_day, queue) if day]
        last = max((minute for minute, _ in days), default=int(time.time() // 60))
        # A queue that was read just before the minute turned is one behind.
        aligned = [
            counts[3 * (last - minute) :] + (0, 0, 0) * min(last - minute, queues.DAY) for minute, counts in days
        ]
        sums = batched(map(sum, zip((0, 0, 0) * queues.DAY, *aligned, strict=True)), 3)
        return [Minute(moment(60 * minute), *counts) for minute, counts in enumerate(sums, last - queues.DAY + 1)]

    def pause(self, queue: str, task: str | None = None) -> None:
        self._set_paused(queue, task, True)

    def resume(self, queue: str, task: str | None = None) -> None:
        self._set_paused(queue, task, False)

    def reset_circuit(self, name: str, queue: str | None = None, group: str | None = None) -> int:
        """Close it, by default in every queue and for every group. Returns how many were open."""
        check_name("a circuit's name", name)
        return sum(self._each(lambda store, each: changes.reset_circuit(store, each, name, group), queue))

    def require_queue(self, name: str) -> None:
        if name not in (known := self.queue_names()):
            raise UnknownName(f"There is no queue {name!r}.{suggest(name, known)}")

    def require_circuit(self, name: str, queue: str | None = None) -> None:
        known = {circuit for each in self._each(queues.describe, queue) for circuit in each.open_circuits}
        if name not in known:
            where = f" in queue {queue}" if queue else ""
            raise UnknownName(f"There is no circuit {name!r}{where}.{suggest(name, known)}")

    def _set_paused(self, queue: str, task: str | None, paused: bool) -> None:
        task = None if task is None else check_name("a task's name", task)
        self._run(changes.set_paused(self.store, check_queue(queue), task, paused))

    def _names(self, queue: str | None) -> list[str]:
        return self.queue_names() if queue is None else [check_queue(queue)]

    def _each(self, op: Callable[[Store, str], Op[T]], queue: str | None = None) -> list[T]:
        return self._run(all_of([op(self.store, name) for name in self._names(queue)]))

    def _read(self, at: Position, uids: Sequence[str], depth: reads.Depth) -> list[JobInfo]:
        found = self._run(reads.many(self.store, at.queue, uids, depth))
        return [stored.info(self._codec) for stored in found if stored.state is at.state]

    def _distinct(self, filter: Filter, step: int) -> Iterator[tuple[Position, list[str]]]:
        seen: set[str] = set()  # a job that moves on may be met again
        for at, uids, _ in self._scan(filter, None, lambda: step):
            yield at, [uid for uid in dict.fromkeys(uids) if uid not in seen]
            seen.update(uids)

    def _scan(
        self, filter: Filter, start: Position | None, limit: Callable[[], int]
    ) -> Iterator[tuple[Position, list[str], Position | None]]:
        """For each step: where it was, what it found, and where the next one starts."""
        filter = listing.narrowed(filter)
        states = [filter.state] if filter.state else sorted(State)
        ahead = [Position(queue, state) for queue in self._names(filter.queue) for state in states]
        if start:
            ahead = [start if at[:2] == start[:2] else at for at in ahead if at[:2] >= start[:2]]
        ahead.reverse()
        while ahead:
            at = ahead.pop()
            uids, following = self._run(listing.scan(self.store, filter, at, limit()))
            if following:
                ahead.append(following)
            yield at, uids, ahead[-1] if ahead else None
