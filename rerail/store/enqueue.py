"""Sending prepared jobs."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from rerail.store.calls import Op, all_of
from rerail.store.records import job_id
from rerail.store.store import Store

# What one script takes on, to hold Redis for a few milliseconds at most.
_MOST_PLAIN, _MOST_WITH_OPTIONS, _MOST_BYTES = 1000, 250, 1 << 20


class Sendable(Protocol):
    queue: str
    uid: str
    body: bytes
    options: bytes


class Sender(Protocol):
    """Both return each job's id, or that of the job that holds its key."""

    def send(self, jobs: Sequence[Sendable]) -> list[str]: ...
    async def asend(self, jobs: Sequence[Sendable]) -> list[str]: ...


class RedisSender:
    def __init__(self, store: Store) -> None:
        self._store = store

    def send(self, jobs: Sequence[Sendable]) -> list[str]:
        return self._store.link.run(enqueue(self._store, jobs))

    async def asend(self, jobs: Sequence[Sendable]) -> list[str]:
        return await self._store.link.arun(enqueue(self._store, jobs))


def enqueue(store: Store, jobs: Sequence[Sendable]) -> Op[list[str]]:
    return _add(store, jobs) if len(jobs) == 1 and hasattr(jobs[0], "uid") else _add_many(store, jobs)


def _add_many(store: Store, jobs: Sequence[Sendable]) -> Op[list[str]]:
    by_queue: dict[str, list[Sendable]] = {}
    for job in jobs:
        if not hasattr(job, "uid"):
            raise TypeError(f"enqueue_many takes what task.prepare(...) returns, not {type(job).__name__}")
        by_queue.setdefault(job.queue, []).append(job)
    added = yield from all_of(_add_in_order(store, some) for some in by_queue.values())
    if len(added) == 1:
        return added[0]
    ids = {queue: iter(some) for queue, some in zip(by_queue, added, strict=True)}
    return [next(ids[job.queue]) for job in jobs]


def _add_in_order(store: Store, jobs: list[Sendable]) -> Op[list[str]]:
    ids = []
    for some in _portions(jobs):
        ids += yield from _add(store, some)
    return ids


def _portions(jobs: list[Sendable]) -> Iterator[list[Sendable]]:
    most = _MOST_WITH_OPTIONS if any(job.options for job in jobs) else _MOST_PLAIN
    start = size = 0
    for end, job in enumerate(jobs):
        if end - start == most or size > _MOST_BYTES:
            yield jobs[start:end]
            start, size = end, 0
        size += len(job.body)
    yield jobs[start:]


def _add(store: Store, jobs: Sequence[Sendable]) -> Op[list[str]]:
    """One script, for jobs of one queue."""
    queue = jobs[0].queue
    words: list[str | bytes] = []
    for job in jobs:
        if job.options:
            break
        words += job.uid, job.body
    else:
        yield from store.opening(store.call("enqueue_plain", queue, *words, durable=True))
        return [job_id(queue, job.uid) for job in jobs]
    words.clear()
    for job in jobs:
        words += job.uid, job.body, job.options
    uids = yield from store.opening(store.call("enqueue", queue, *words, durable=True))
    return [job_id(queue, uid.decode()) for uid in uids]
