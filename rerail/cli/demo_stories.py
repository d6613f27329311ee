"""What happens in `rerail demo`.

Each story is a generator that the demo steps a few times a second. It yields a line to tell, or None while it waits,
and tells only what it has read back from Redis.
"""

import os
import signal
import time
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import TypeVar

from rerail.cli.demo_app import OUTAGE, REFUSED_CALLS, app, remind, render_report, send_email
from rerail.info import State
from rerail.job import Job

T = TypeVar("T")
Story = Iterator[str | None]

_EMAILS = 200
_OUTAGE_SECONDS = 10


def _until(find: Callable[[], T | None]) -> Generator[None, None, T]:
    while not (found := find()):
        yield None
    return found


def outage(directory: Path) -> Story:
    (directory / OUTAGE).touch()
    over = time.monotonic() + _OUTAGE_SECONDS
    app.enqueue_many(send_email.prepare(f"customer{n}@example.com") for n in range(_EMAILS))
    yield f"The mail provider is down, and {_EMAILS} emails are enqueued."
    yield from _until(app.admin.circuits)
    yield "The circuit has opened: the emails wait, and one probes every 2s."
    yield from _until(lambda: time.monotonic() > over)
    (directory / OUTAGE).unlink()
    yield f"The provider is back. It was called {(directory / REFUSED_CALLS).stat().st_size} times while down."
    yield from _until(lambda: not app.admin.circuits())
    yield "A probe succeeded, and the circuit has closed."
    yield from _until(lambda: app.stats()["email"][State.SUCCEEDED] == _EMAILS)
    yield f"All {_EMAILS} emails are sent, and none became a dead letter."


def crash() -> Story:
    job = render_report.enqueue("June")
    yield "A long report is enqueued."

    def its_worker() -> int | None:
        workers = (worker for pool in app.admin.pools() for worker in pool.workers)
        return next((worker.pid for worker in workers if any(each.id == job.id for each in worker.jobs)), None)

    pid = yield from _until(its_worker)
    os.kill(pid, signal.SIGKILL)
    yield f"kill -9 {pid}: its worker dies in mid-job."
    attempts = yield from _until(lambda: job.info().attempts)
    yield f"The attempt is recorded as {attempts[0].outcome}: {attempts[0].error}"
    yield from _until(lambda: job.info().state is State.SUCCEEDED)
    yield f"The report ran again, and returned {job.result()!r}."


def delay() -> Story:
    job = remind.using(delay=6).enqueue("Ada")
    yield "A reminder is enqueued with a delay of 6s."
    yield from _until(lambda: job.info().state is State.SUCCEEDED)
    info = job.info()
    yield f"The reminder ran, {(info.attempts[0].started_at - info.enqueued_at).total_seconds():.2f}s after enqueue."


def failure(job: Job[None]) -> Story:
    yield "A charge is enqueued that will never succeed."
    told = 0
    while True:
        info = job.info()
        for attempt in info.attempts[told:]:
            if attempt.retry_at:
                wait = (attempt.retry_at - attempt.finished_at).total_seconds()
                yield f"Attempt {attempt.number} failed. The next is due in {wait:.0f}s."
        told = len(info.attempts)
        if info.state is State.DEAD:
            yield f"Attempt {told} was the last. The job is now a dead letter, kept for a retry."
            return
        yield None
