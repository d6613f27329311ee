"""Running one attempt: decode, call the task, and put its outcome into an ending. Nothing here talks to Redis."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from time import monotonic
from types import CoroutineType
from typing import Any

from rerail.app import App
from rerail.context import running
from rerail.errors import UnknownType, Unreadable, suggest
from rerail.info import Reason
from rerail.logs import log
from rerail.store import endings
from rerail.store.records import task_header
from rerail.worker import offloading, reports
from rerail.worker.journal import NEVER
from rerail.worker.loops import InlineLoop
from rerail.worker.middleware import acall_inside, call_inside
from rerail.worker.run import Known, Run

NoteStart = Callable[[bytes, float, float, bytes], None]
"""Takes the uid, the start, the deadline and the task's header."""


class Performer:
    """Its caller gives each attempt a context of its own.

    A stop may be raised in a run, once, for as long as it is `exposed`. `shield` ends that.
    """

    def __init__(
        self, app: App, loop: InlineLoop, note_start: NoteStart, shield: Callable[[Run], None] | None = None
    ) -> None:
        self.tasks = {task_header(name): Known(definition) for name, definition in app.definitions.items()}
        self.started_late = False
        """A job with a rate had to go back. Whoever acts on this resets it."""
        self._names = list(app.definitions)
        self._codec, self._middleware = app.codec, app.hooks.middleware
        self._max_result = app.settings.max_payload
        self._log_successes = app.settings.log_level == "debug"
        self._loop, self._note_start, self._shield = loop, note_start, shield
        self._in_fork = False
        os.register_at_fork(after_in_child=self._notice_fork)

    def perform(self, run: Run) -> bytes:
        running.set(run)
        try:
            try:
                function = self._open(run)
                if self._middleware:
                    value = call_inside(self._middleware, run, lambda: self._call(function, run), self._loop)
                else:
                    value = self._call(function, run)
            finally:
                if self._shield:
                    self._shield(run)
                run.exposed = False
        except BaseException as error:
            return self.conclude_with_error(run, error)
        return self.conclude(run, value)

    async def aperform(self, run: Run) -> bytes:
        running.set(run)
        run.coroutine = asyncio.current_task()
        try:
            try:
                function = self._open(run)
                if self._middleware:
                    value = await acall_inside(self._middleware, run, lambda: function(*run.positional, **run.kwargs))
                else:
                    value = await function(*run.positional, **run.kwargs)
            finally:
                run.exposed = False
                if run.stop:
                    await offloading.outlast(run)
        except BaseException as error:
            return self.conclude_with_error(run, error)
        return self.conclude(run, value)

    def conclude(self, run: Run, value: object) -> bytes:
        if run.stop or self._in_fork:
            return self.conclude_with_error(run, None)
        result = b"" if value is None else self._encode_result(value)
        finished = monotonic()
        if self._log_successes:
            log.debug("job succeeded", queue=run.queue, duration=round(finished - run.started, 6))
        return endings.success(
            run.uid, run.batch.leased, run.started, finished, run.enqueued, len(run.payload), run.header, result
        )

    def conclude_with_error(self, run: Run, error: BaseException | None) -> bytes:
        run.exposed = False
        if self._in_fork:  # a process that the task forked has come back out of it, and must not go on as a worker
            code = error.code if isinstance(error, SystemExit) else error
            os._exit(code if isinstance(code, int) else int(code is not None))
        finished, report = monotonic(), reports.report_for(run, error)
        run.tripped = bool(report.get("trips") and run.note and run.note.has_circuit)
        return endings.reported(run.uid, run.batch.leased, report, run.started, finished)

    def _open(self, run: Run) -> Callable[..., Any]:
        """Note the start before decoding, so that a payload that kills the worker is charged to its own job."""
        run.started = started = monotonic()
        if run.note and run.note.rated and started > run.batch.start_by:
            self.started_late = True
            raise reports.NotStarted({})
        known = run.known
        run.exposed = True
        self._note_start(run.uid, started, started + known.timeout if known else NEVER, run.header)
        try:
            run.positional, run.kwargs, extra = self._codec.decode_call(run.payload, known is None)
            if known is None:
                why = f"This worker doesn't know the task {run.task!r}.{suggest(run.task, self._names)}"
                raise reports.misunderstood(Reason.UNKNOWN_TASK, why)
            known.check(run.positional, run.kwargs)
        except Unreadable as error:
            raise reports.unreadable(error) from None
        except (UnknownType, TypeError) as error:
            raise reports.misunderstood(Reason.UNREADABLE, str(error)) from None
        if extra:
            run.extra = extra
            if "timeout" in extra:
                self._note_start(run.uid, started, started + (extra["timeout"] or NEVER), run.header)
        return known.function

    def _call(self, function: Callable[..., Any], run: Run) -> Any:
        value = function(*run.positional, **run.kwargs)
        # A plain decorator around an `async def` hides that it is one.
        return self._loop.wait(_cancellable(value, run), copy_context()) if type(value) is CoroutineType else value

    def _encode_result(self, value: object) -> bytes:
        try:
            result = self._codec.encode(value)
            if len(result) <= self._max_result:
                return result
            why = f"It takes {len(result):,} bytes, and max_payload is {self._max_result:,}."
        except Exception as error:
            why = reports.describe(error)
        log.warning("result not kept", error=why)
        return endings.MISSING_RESULT + why.encode(errors="backslashreplace")

    def _notice_fork(self) -> None:
        self._in_fork = True


async def _cancellable(coroutine: Awaitable[Any], run: Run) -> Any:
    """While it runs, a stop cancels it, in place of raising in the thread that waits for it."""
    run.coroutine = asyncio.current_task()
    try:
        return await coroutine
    finally:
        run.coroutine = None
        if run.stop:
            await offloading.outlast(run)
