"""A worker that runs one job at a time, in its main thread, and leases short jobs by the batch."""

import asyncio
import signal
from collections.abc import Iterator
from contextvars import copy_context
from time import monotonic

from rerail.app import App
from rerail.processes import sleep
from rerail.store.endings import handed_back
from rerail.worker import tickets
from rerail.worker.alarms import Alarm
from rerail.worker.attempt import Performer
from rerail.worker.batch_size import BatchSize
from rerail.worker.journal import BUSY, ORDER, SLOW_AT, TURNS, Order
from rerail.worker.line import STOP_SIGNAL
from rerail.worker.loops import InlineLoop
from rerail.worker.run import STOPS, Batch, Run
from rerail.worker.shift import Shift

SLOW_AFTER = 0.05
_LARGE_ENDING, _MOST_ENDED_BYTES = 4096, 1 << 20
_WORK = float(Order.WORK)


class SerialWorker:
    def __init__(self, app: App, shift: Shift, loop: InlineLoop, ticket_fds: tuple[int, int]) -> None:
        self._shift, self._journal, self._loop = shift, shift.journal, loop
        self._performer = Performer(app, loop, shift.journal.note_start)
        self._take_fd, self._issue_fd = ticket_fds
        self._context = copy_context()
        self._size = BatchSize()
        self._alarm = Alarm()
        self._current: Run | None = None
        self._ending = b""
        signal.signal(STOP_SIGNAL, self._on_stop)

    def serve(self) -> None:
        shift, feed, journal = self._shift, self._shift.feed, self._journal
        while not shift.over:
            working = shift.working
            batch = feed.next(min(self._size.next, shift.jobs_left) if working else 0)
            unsettled = feed.unsettled
            if journal.size:
                journal.keep(feed.ended_uids() if unsettled else ())
            if batch:
                self._run(batch, unsettled)
            else:
                journal.set(BUSY, 0)
                journal.words[TURNS] += 1
                shift.show("idle")
                feed.wait(self._sleep, [shift.line.fd], for_work=working)

    def _run(self, batch: Batch, unsettled: bool) -> None:
        journal, began = self._journal, monotonic()
        journal.note_lease(batch.queue, batch.number, batch.leased, batch.uids)
        journal.set(BUSY, 1)
        self._shift.feed.stop_waiting()
        if len(batch.uids) > 1:
            tickets.issue(self._issue_fd, batch.number, len(batch.uids))
        if len(batch.uids) > 1 or unsettled:
            journal.set(SLOW_AT, began + SLOW_AFTER)

        ended = self._shift.feed.desks[batch.queue].endings
        before = len(ended)
        runs, perform, new_context = self._runs(batch, ended), self._performer.perform, self._context.copy
        run = next(runs, None)
        while run:
            if run.known and run.known.is_async:
                run = self._loop.wait(self._run_coroutines(run, runs))
            else:
                self._ending = new_context().run(perform, run)
                run = next(runs, None)

        journal.set(SLOW_AT, 0)
        count = len(ended) - before
        if count < len(batch.uids):
            tickets.drain(self._take_fd)
            ended += handed_back(batch.leased, batch.uids[count:])
        self._size.observe(count, monotonic() - began, plain=not batch.notes)
        self._after_batch(count)

    def _runs(self, batch: Batch, ended: list[bytes]) -> Iterator[Run]:
        """Yields each job that may start. The caller runs it, and leaves its ending in `_ending`."""
        shift, tasks, words, append = self._shift, self._performer.tasks, self._journal.words, self._journal.append
        take, take_fd, known, large = tickets.take, self._take_fd, None, 0
        for index in range(len(batch.uids)):
            if words[ORDER] != _WORK or shift.leaving or (index and not take(take_fd)):
                return
            self._current = run = Run(batch, index, tasks)
            if run.known is not known:
                known = run.known
                if index:  # only between tasks and batches, since a system call for each job would show
                    self._alarm.disarm()
                shift.show(run.task if known else "unknown task")
            yield run
            append(ending := self._ending)
            ended.append(ending)
            if len(ending) > _LARGE_ENDING and (large := large + len(ending)) > _MOST_ENDED_BYTES:
                return
            if run.tripped or run.stop:  # the rest must not reach a failing dependency before its circuit can open
                return

    async def _run_coroutines(self, first: Run, runs: Iterator[Run]) -> Run | None:
        """Stay in the loop for as long as the jobs are async. Returns the first that isn't."""
        loop, aperform, new_context = self._loop.loop, self._performer.aperform, self._context.copy
        run: Run | None = first
        while run and run.known and run.known.is_async:
            task = asyncio.Task(aperform(run), loop=loop, context=new_context(), eager_start=True)
            self._ending = task.result() if task.done() else await task
            run = next(runs, None)
        return run

    def _after_batch(self, count: int) -> None:
        shift, last, self._current = self._shift, self._current, None
        self._alarm.disarm()
        shift.count_jobs(count)
        shift.check_memory()
        if last and last.stop:
            shift.after_stop()
        if self._performer.started_late:
            self._performer.started_late = False
            shift.feed.allow_later_starts()

    def _sleep(self, fds: list[int], seconds: float) -> list[int]:
        readable = self._loop.wait(_sleep_on_loop(fds, seconds)) if self._loop.in_use else sleep(fds, seconds)
        if self._shift.line.fd in readable:
            self._shift.line.receive()
        return readable

    def _on_stop(self, *_: object) -> None:
        """A signal handler."""
        run = self._current
        for uid, leased, outcome in self._shift.stops():
            if run and run.exposed and not run.stop and (uid, leased) == (run.uid, run.batch.leased):
                run.stop = outcome
                if run.coroutine is None or asyncio.current_task(self._loop.loop) is run.coroutine:
                    raise STOPS[outcome]
                self._loop.loop.call_soon_threadsafe(run.coroutine.cancel)


async def _sleep_on_loop(fds: list[int], seconds: float) -> list[int]:
    """Keeps the app's background coroutines going while the worker is idle."""
    loop, awake = asyncio.get_running_loop(), asyncio.Event()
    timer = loop.call_later(seconds, awake.set)
    for fd in fds:
        loop.add_reader(fd, awake.set)
    await awake.wait()
    timer.cancel()
    for fd in fds:
        loop.remove_reader(fd)
    return sleep(fds, 0)
