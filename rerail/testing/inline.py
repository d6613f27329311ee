"""`app.testing()`: collects jobs in place of Redis, and runs them here with the worker's own code.

What becomes of a job after an attempt is decided in Redis and is not imitated. `Pool` is the real thing.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NoReturn, Self, TypeVar, overload

from msgpack import unpackb

from rerail.app import App
from rerail.checks import whole_number
from rerail.errors import RerailError
from rerail.info import Outcome
from rerail.retry import Defer
from rerail.store.bodies import Sendable
from rerail.store.leases import Note
from rerail.store.records import STAMP, job_id, split_id, split_record, task_header, task_name
from rerail.task import Prepared
from rerail.testing.loop import BlockLoop
from rerail.worker.attempt import Performer
from rerail.worker.loops import InlineLoop, call_hook
from rerail.worker.reports import NotStarted, report_for
from rerail.worker.run import Batch, Known, Run

T = TypeVar("T")

MOST_GENERATIONS = 1000


@dataclass(eq=False)
class EnqueuedJob:
    """A job as a worker would get it: the arguments have been encoded and decoded."""

    id: str
    task: str
    queue: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    meta: dict[str, Any]
    options: dict[str, Any]
    """Its other options, such as `delay`, `key` or `priority`. Durations are seconds, times epoch seconds."""
    record: bytes = field(repr=False)
    outcome: Outcome | None = None
    """Of its latest run. None if it hasn't run."""
    result: Any = None
    permanent: bool = False
    """It failed in a way that is never retried."""


class Testing:
    __test__ = False  # pytest would take it for a class of tests

    def __init__(self, app: App) -> None:
        self.jobs: list[EnqueuedJob] = []
        """All that were enqueued, in order, whether or not they have run."""
        self._app = app
        self._by_id: dict[str, EnqueuedJob] = {}
        self._loop = BlockLoop()
        self._exits = ExitStack()
        self._performer: _Performer | None = None

    def __enter__(self) -> Self:
        self._exits.enter_context(replaced(self._app, sender=self, store=_NoStore()))
        self._exits.callback(self._loop.close)
        return self

    def __exit__(self, *error: object) -> None:
        self._performer = None
        self._exits.close()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *error: object) -> None:
        await self._loop.lend(self.__exit__)

    @overload
    def run(self, job: Prepared[T], attempt: int = 1) -> T: ...
    @overload
    def run(self, job: EnqueuedJob, attempt: int = 1) -> Any: ...
    def run(self, job: Prepared[Any] | EnqueuedJob, attempt: int = 1) -> Any:
        """Make one attempt, inside the middleware. Returns what the task returns, and raises what it raises."""
        performer = self._performer or self._start()
        if isinstance(job, Prepared):
            job = self._by_id.get(job.id) or self._read(job)
        run = self._lease(job, whole_number("attempt", attempt, 1, 10**15))
        if run.known and run.known.is_async:
            self._loop.wait(performer.aperform(run), copy_context())
        else:
            copy_context().run(performer.perform, run)
        job.result, error = performer.ended.pop(run)
        report = report_for(run, error) if error else {}
        job.outcome, job.permanent = report.get("outcome", Outcome.SUCCEEDED), "dead" in report
        if error:
            raise RerailError(report["error"]) if isinstance(error, NotStarted) else error
        return job.result

    def drain(self) -> list[EnqueuedJob]:
        """Run each job that hasn't run, delayed or not, and those that they enqueue. Returns the jobs that ran.

        A task's exception, other than Defer, comes out of here. Drain again to go on with the rest.
        """
        ran: list[EnqueuedJob] = []
        for _ in range(MOST_GENERATIONS):
            fresh = [job for job in self.jobs if job.outcome is None]
            if not fresh:
                return ran
            for job in fresh:
                with suppress(Defer):
                    self.run(job)
            ran += fresh
        raise RerailError(
            f"Task {ran[-1].task!r} keeps being enqueued, so drain() can't end. Use run(job) for each step."
        )

    async def arun(self, job: Prepared[Any] | EnqueuedJob, attempt: int = 1) -> Any:
        """As `run`, with async tasks and hooks on the caller's event loop."""
        return await self._loop.lend(lambda: self.run(job, attempt))

    async def adrain(self) -> list[EnqueuedJob]:
        return await self._loop.lend(self.drain)

    def send(self, jobs: Sequence[Sendable]) -> list[str]:
        read = [self._read(job) for job in jobs]
        self.jobs += [job for job in read if self._by_id.setdefault(job.id, job) is job]
        return [job.id for job in read]

    async def asend(self, jobs: Sequence[Sendable]) -> list[str]:
        return self.send(jobs)

    def _read(self, job: Sendable) -> EnqueuedJob:
        record = STAMP.pack(time.time()) + job.body
        _, header, payload = split_record(record)
        args, kwargs, extra = self._app.codec.decode_call(payload)
        options = (extra or {}) | (unpackb(job.options) if job.options else {})
        meta = options.pop("meta", None) or {}
        id = job_id(job.queue, job.uid)
        return EnqueuedJob(id, task_name(header), job.queue, tuple(args), kwargs, meta, options, record)

    def _lease(self, job: EnqueuedJob, attempt: int) -> Run:
        definition = self._app.definitions.get(job.task)
        retry = job.options.get("retry") or (definition.retry.timetable() if definition else {"max_attempts": 1})
        note = Note(attempt, attempt >= retry["max_attempts"], time.time(), alone=False, rated=False, has_circuit=False)
        batch = Batch(0, job.queue, time.time(), [split_id(job.id)[1].encode()], [job.record], {0: note}, 0.0)
        return Run(batch, 0, {task_header(job.task): Known(definition)} if definition else {})

    def _start(self) -> "_Performer":
        """What a worker does before its first job. A test that only looks at `jobs` is spared it."""
        app = self._app
        if vars(app).get("sender") is not self:
            raise RerailError("Jobs can be run only inside `with app.testing() as t:`")
        for name in app.include:
            import_module(name)
        for hook in app.hooks.on_worker_start:
            call_hook(hook, self._loop)
        for hook in app.hooks.on_worker_stop:
            self._exits.callback(call_hook, hook, self._loop)
        self._performer = _Performer(app, self._loop)
        return self._performer


@contextmanager
def replaced(app: App, **parts: object) -> Iterator[None]:
    """Swap parts that the app makes on first use, without making them."""
    earlier = {name: vars(app)[name] for name in parts.keys() & vars(app)}
    vars(app).update(parts)
    try:
        yield
    finally:
        for name in parts:
            del vars(app)[name]
        vars(app).update(earlier)


class _NoStore:
    def __getattr__(self, name: str) -> NoReturn:
        raise RerailError(
            "This needs Redis, and app.testing() has none. Outcomes and results are in t.jobs; "
            "for anything more, use the rerail_pool fixture."
        )


class _Performer(Performer):
    """Keeps each attempt's value or exception, where a worker would send an ending to Redis."""

    def __init__(self, app: App, loop: InlineLoop) -> None:
        super().__init__(app, loop, note_start=lambda *_: None)
        self.ended: dict[Run, tuple[Any, BaseException | None]] = {}

    def conclude(self, run: Run, value: object) -> bytes:
        self.ended[run] = (value, None)
        return super().conclude(run, value)  # it warns of a result that can't be kept

    def conclude_with_error(self, run: Run, error: BaseException | None) -> bytes:
        self.ended[run] = (None, error)
        return b""
