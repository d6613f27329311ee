"""Sends the mix of jobs, and remembers what it was promised."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from rerail.errors import JobConflict, RedisUnavailable
from tests.chaos import jobs
from tests.support.waiting import wait_for


class Promise(NamedTuple):
    not_before: float
    ends: tuple[str, ...]
    """The states that the job may end in."""


class Producer:
    def __init__(self, random):
        self.accepted = {}
        self._random = random

    def send(self, count):
        batch = [self._draw() for _ in range(count)]
        _insist(lambda: jobs.app.enqueue_many(prepared for prepared, _ in batch))
        self.accepted |= {prepared.id: promise for prepared, promise in batch}
        self._cancel(self._random.choice(batch)[0].id)

    def _cancel(self, id):
        promise = self.accepted[id]
        self.accepted[id] = promise._replace(ends=(*promise.ends, "cancelled"))
        with suppress(JobConflict):
            _insist(jobs.app.job(id).cancel)

    def _draw(self):
        random, now = self._random, jobs.true_time()
        delay, group = random.uniform(0, 3), f"tenant-{random.randrange(5)}"
        mix = [
            (600, jobs.quick, (), 0),
            (80, jobs.nap, (random.uniform(0, 0.06),), 0),
            (80, jobs.async_nap, (random.uniform(0, 0.06),), 0),
            (1, jobs.nap, (3,), 0),  # longer than the lease
            (5, jobs.nap, (0, b"x" * 10_000), 0),
            (40, jobs.quick.using(delay=delay), (), delay),
            (20, jobs.quick.using(at=datetime.fromtimestamp(now + delay, UTC)), (), delay),
            (30, jobs.quick.using(priority=random.randint(-2, 2), key=str(random.random())), (), 0),
            (60, jobs.flaky, (random.randint(1, 2),), 0),
            (10, jobs.put_off, (now + delay,), 0),
            (1, jobs.hangs_once, (), 0),
            (30, jobs.limited.using(group=group), (), 0),
            (30, jobs.guarded.using(group=group), (), 0),
            (10, jobs.doomed, (), 0),
            (0.5, jobs.crasher, (), 0),
        ]
        [(_, task, args, wait)] = random.choices(mix, [weight for weight, *_ in mix])
        return task.prepare(*args), Promise(
            now + wait, ("dead" if task in (jobs.doomed, jobs.crasher) else "succeeded",)
        )


def _insist(call):
    """As an application would: the same prepared jobs again, until Redis has them."""

    def attempt():
        with suppress(RedisUnavailable):
            call()
            return True

    wait_for(attempt, 120, "Redis to answer the producer")
