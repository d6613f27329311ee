"""Sending prepared jobs."""

from collections.abc import Sequence
from itertools import batched
from typing import Protocol

from rerail.errors import RedisRefused, RedisUnavailable
from rerail.store.bodies import Sendable, stage
from rerail.store.calls import Op, Word, all_of
from rerail.store.records import INLINE_BYTES, job_id
from rerail.store.store import Store, is_unopened

_MOST_WITH_OPTIONS = 250
"""For one script, to hold Redis for a few milliseconds at most. A whole bundle of plain jobs does that too."""


class Sender(Protocol):
    """Both take one bundle, and return each job's id, or that of the job that holds its key."""

    def send(self, jobs: Sequence[Sendable]) -> list[str]: ...
    async def asend(self, jobs: Sequence[Sendable]) -> list[str]: ...


class RedisSender:
    def __init__(self, store: Store) -> None:
        self._store = store

    def send(self, jobs: Sequence[Sendable]) -> list[str]:
        store, job = self._store, jobs[0]
        # For one plain job, running an operation would cost a tenth of the round trip.
        if len(jobs) == 1 and getattr(job, "options", None) == b"" and len(job.body) <= INLINE_BYTES:
            try:
                store.link.call(store.call("enqueue_plain", job.queue, job.uid, job.body, durable=True))
                return [job_id(job.queue, job.uid)]
            except RedisRefused as error:
                if not is_unopened(error):
                    raise
        return store.link.run(enqueue(store, jobs))

    async def asend(self, jobs: Sequence[Sendable]) -> list[str]:
        return await self._store.link.arun(enqueue(self._store, jobs))


def enqueue(store: Store, jobs: Sequence[Sendable]) -> Op[list[str]]:
    if len(jobs) == 1:
        return _add(store, jobs)
    queues = {job.queue for job in jobs}
    return _add_in_order(store, jobs) if len(queues) == 1 else _add_to_several(store, jobs)


def _add_to_several(store: Store, jobs: Sequence[Sendable]) -> Op[list[str]]:
    by_queue: dict[str, list[Sendable]] = {}
    for job in jobs:
        by_queue.setdefault(job.queue, []).append(job)
    added = yield from all_of(_add_in_order(store, some) for some in by_queue.values())
    ids = {queue: iter(some) for queue, some in zip(by_queue, added, strict=True)}
    return [next(ids[job.queue]) for job in jobs]


def _add_in_order(store: Store, jobs: Sequence[Sendable]) -> Op[list[str]]:
    if not any([job.options for job in jobs]):  # noqa: C419 (a list is quicker)
        return (yield from _add(store, jobs))
    ids = []
    for some in batched(jobs, _MOST_WITH_OPTIONS):
        ids += yield from _add(store, some)
    return ids


def _add(store: Store, jobs: Sequence[Sendable]) -> Op[list[str]]:
    """One script, for jobs of one queue."""
    queue = jobs[0].queue
    words: list[Word] = []
    for job in jobs:
        if job.options or len(job.body) > INLINE_BYTES:
            return (yield from _add_any(store, jobs))
        words += job.uid, job.body
    yield from store.opening(store.call("enqueue_plain", queue, *words, durable=True))
    return [job_id(queue, job.uid) for job in jobs]


def _add_any(store: Store, jobs: Sequence[Sendable]) -> Op[list[str]]:
    queue, words = jobs[0].queue, (yield from stage(store, jobs))
    try:
        uids = yield from store.opening(store.call("enqueue", queue, *words, durable=True))
    except RedisRefused as error:
        if "RERAIL_UNSTAGED" in str(error):
            raise RedisUnavailable("Redis lost a job's arguments as it was sent. Sending it again is safe.") from None
        raise
    return [job_id(queue, uid.decode()) for uid in uids]
