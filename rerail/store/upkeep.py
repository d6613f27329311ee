"""The scheduler's calls. Each checks its own condition in its script, so any number of schedulers may make them."""

import time
from dataclasses import dataclass
from typing import NamedTuple

from msgpack import unpackb

from rerail.codec import Codec
from rerail.manifest import Schedule
from rerail.store import bodies
from rerail.store.calls import Op, together
from rerail.store.enqueue import enqueue
from rerail.store.leases import Event
from rerail.store.policies import Retention
from rerail.store.records import job_id, new_uid, task_header
from rerail.store.store import Store, unpack

_REMEMBER_SCHEDULE = 30 * 24 * 3600  # past its next tick


class Promoted(NamedTuple):
    next_in: float
    outbox: bool


class Tick(NamedTuple):
    now: float
    since: float
    """Ticks up to this time have been dealt with."""
    done: str
    """nothing, fired or skipped."""


@dataclass
class _Job:
    queue: str
    uid: str
    body: bytes
    options: bytes


def promote(store: Store, queue: str, horizon: float) -> Op[Promoted]:
    reply = yield from store.if_open(store.call("promote", queue, repr(horizon)))
    return Promoted(*unpack(reply)) if reply else Promoted(horizon, False)


def reclaim(store: Store, queue: str, pool: str) -> Op[tuple[bool, list[Event]]]:
    """Whether there is more, and what became of the jobs."""
    reply = yield from store.if_open(store.call("reclaim", queue, pool))
    more, events = unpack(reply) if reply else (False, [])
    return more, events


def trim(store: Store, queue: str, unless_published: Retention) -> Op[bool]:
    """Whether there is more."""
    return bool((yield from store.if_open(store.call("trim", queue, unless_published.pack()))))


def deliver_follow_ups(store: Store, queue: str) -> Op[int]:
    """Enqueue some of the `on_dead` jobs in the queue's outbox. Their fixed ids make a second delivery harmless."""
    entries = yield store.call("outbox", queue)
    jobs = [_follow_up(queue, uid, entry) for uid, entry in zip(entries[::2], entries[1::2], strict=True)]
    results = yield from together(enqueue(store, [job]) for job in jobs)
    delivered = [job.uid for job, result in zip(jobs, results, strict=True) if isinstance(result, list)]
    yield store.call("outbox", queue, *delivered)
    return len(delivered)


def _follow_up(queue: str, uid: bytes, entry: bytes) -> _Job:
    packed, dead = unpackb(entry, raw=True)
    follow_up, codec = unpackb(packed), Codec()
    payload = codec.encode_call((job_id(queue, dead.decode()),), {}, codec.decode(follow_up["extra"]))
    return _Job(follow_up["queue"], uid.decode(), task_header(follow_up["task"]) + payload, follow_up["options"])


def tick(store: Store, schedule: Schedule, since: float | None = None) -> Op[Tick]:
    """Fire the first tick after `since`, if it is due and nobody else has. Without `since`, only read."""
    timing = schedule.timing
    now = time.time()  # only for how long the schedule is remembered
    words: list[str | bytes | int] = [
        schedule.name,
        repr(timing),
        int(timing.next_after(now) - now) + _REMEMBER_SCHEDULE,
    ]
    if since is not None:
        words += [repr(since), repr(timing.next_after(since)), int(schedule.overlap)]
        job = _Job(schedule.queue, new_uid(), schedule.body, schedule.options)
        words += yield from bodies.stage(store, [job])
    return Tick(*unpack((yield from store.opening(store.call("tick", schedule.queue, *words)))))
