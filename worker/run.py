"""One attempt at one job, as the worker tracks it and as `current_job()` shows it."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from rerail.context import JobCancelled, JobInterrupted, Stopped, TimeLimitExceeded
from rerail.definition import Definition
from rerail.info import Outcome
from rerail.signature import Signature
from rerail.store.leases import Note
from rerail.store.records import job_id, split_record, task_name
from rerail.store.store import moment
from rerail.worker.journal import NEVER

STOPS: dict[Outcome, type[Stopped]] = {
    Outcome.TIMED_OUT: TimeLimitExceeded,
    Outcome.CANCELLED: JobCancelled,
    Outcome.INTERRUPTED: JobInterrupted,
}


class Batch(NamedTuple):
    number: int
    queue: str
    leased: float
    uids: list[bytes]
    records: list[bytes]
    notes: dict[int, Note]
    start_by: float
    """For jobs with a rate, on the monotonic clock."""


class Known:
    """A task of this worker's app, with what each of its jobs needs looked up once."""

    __slots__ = ("check", "definition", "function", "is_async", "timeout")

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.function = definition.function
        self.is_async = inspect.iscoroutinefunction(definition.function)
        self.timeout = definition.timeout or NEVER
        self.check = Signature(definition.name, definition.function).check


class Run:
    # Defaults stand here, so that a plain job sets only what it must.
    note: Note | None = None
    extra: dict[str, Any] | None = None
    positional: Sequence[Any] = ()
    kwargs: dict[str, Any] = {}  # noqa: RUF012
    started = 0.0
    exposed = False
    """Its code is running, and may be interrupted."""
    coroutine: "asyncio.Task[Any] | None" = None
    stop: Outcome | None = None
    held_up = 0.0
    """For how many seconds something else has blocked the loop under it."""
    excused = False
    """It passed its time limit through no fault of its own."""
    tripped = False
    shutting_down: Callable[[], bool] = staticmethod(lambda: False)

    def __init__(self, batch: Batch, index: int, tasks: dict[bytes, Known]) -> None:
        self.batch = batch
        self.uid = batch.uids[index]
        self.enqueued, self.header, self.payload = split_record(batch.records[index])
        self.known = tasks.get(self.header)
        if batch.notes:
            self.note = batch.notes.get(index)

    @property
    def id(self) -> str:
        return job_id(self.batch.queue, self.uid.decode())

    @property
    def task(self) -> str:
        return self.known.definition.name if self.known else task_name(self.header)

    @property
    def queue(self) -> str:
        return self.batch.queue

    @property
    def args(self) -> tuple[Any, ...]:
        return tuple(self.positional)

    @property
    def meta(self) -> dict[str, Any]:
        self.extra = self.extra or {}
        self.extra["meta"] = meta = self.extra.get("meta") or {}
        return meta

    @property
    def enqueued_at(self) -> datetime:
        return moment(self.enqueued)

    @property
    def attempt(self) -> int:
        return self.note.attempt if self.note else 1

    @property
    def is_last_attempt(self) -> bool:
        return bool(self.note and self.note.is_last)

    @property
    def stopping(self) -> bool:
        return self.stop is not None or Run.shutting_down()

    def __repr__(self) -> str:
        return f"<attempt {self.attempt} of job {self.id}>"
