"""A worker that runs several jobs at once: `def` tasks on threads, `async def` tasks on the loop.

Its main thread runs no task code. It leases as many jobs as there is room for, and settles those that have ended.
"""

import asyncio
import os
import threading
from collections import deque
from contextlib import suppress
from contextvars import copy_context
from queue import SimpleQueue
from time import monotonic

from rerail.app import App
from rerail.info import Outcome
from rerail.processes import sleep
from rerail.store.endings import Report, reported
from rerail.worker.attempt import Performer
from rerail.worker.batch_size import MOST
from rerail.worker.journal import BUSY, STALLED, TURNS
from rerail.worker.loops import InlineLoop
from rerail.worker.reports import NotStarted
from rerail.worker.run import Batch, Run
from rerail.worker.shift import Shift
from rerail.worker.stopper import Stopper

_WAIT_FOR_ROOM = 1.0
_NO_ROOM = Report(outcome=Outcome.DEFERRED, delay=5.0, suspect=True, error="no worker was free to run it alone")
_COMPACT_ABOVE = 1 << 16


class SeveralWorker:
    def __init__(self, app: App, shift: Shift, loop: InlineLoop, concurrency: int) -> None:
        self._shift, self._journal, self._concurrency = shift, shift.journal, concurrency
        self._loop = loop.loop  # made now, since threads that all needed it at once would each make one
        self._held: dict[bytes, Run] = {}
        self._stopper = Stopper(shift, self._loop, self._held)
        self._lock = self._stopper.lock
        self._performer = Performer(app, loop, self._note_start, self._stopper.shield)
        self._context = copy_context()
        self._alone: Run | None = None
        """A job that must have the worker to itself."""
        self._alone_waits_until: float | None = None
        self._for_threads: SimpleQueue[Run] = SimpleQueue()
        self._idle_threads = 0
        self._ended: deque[tuple[Run, bytes]] = deque()
        self._bell, self._ring = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._rung = False
        self._compact_above = _COMPACT_ABOVE

    def serve(self) -> None:
        shift, feed = self._shift, self._shift.feed
        self._stopper.start(self._wake)
        while True:
            self._journal.words[TURNS] += 1
            self._collect()
            self._mind_the_loner()
            if shift.stays_despite:
                shift.leave(shift.stays_despite, even_if_crowded=not self._held)
            if shift.over and not self._held:
                return
            room = min(self._concurrency - len(self._held), MOST, shift.jobs_left if shift.jobs_left > 0 else MOST)
            room = room if shift.working and not self._alone else 0
            batch = feed.next(room, self._held)
            self._compact()
            if batch:
                self._start(batch)
            else:
                self._journal.set(BUSY, bool(self._held))
                shift.show(_activity(self._held))
                feed.wait(self._sleep, [self._bell], for_work=room > 0)

    def _start(self, batch: Batch) -> None:
        with self._lock:
            self._journal.note_lease(batch.queue, batch.number, batch.leased, batch.uids)
        runs = [Run(batch, index, self._performer.tasks) for index in range(len(batch.uids))]
        self._held.update(zip(batch.uids, runs, strict=True))
        self._journal.set(BUSY, 1)
        self._shift.jobs_left -= len(runs)
        if runs[0].note and runs[0].note.alone:
            self._alone, self._alone_waits_until = runs[0], monotonic() + _WAIT_FOR_ROOM
        else:
            self._dispatch(runs)

    def _dispatch(self, runs: list[Run]) -> None:
        coroutines = []
        for run in runs:
            if run.known and run.known.is_async:
                coroutines.append(run)
                continue
            if self._idle_threads:
                self._idle_threads -= 1
            else:
                threading.Thread(target=self._serve_thread, name="rerail-job", daemon=True).start()
            self._for_threads.put(run)
        if coroutines:
            self._loop.call_soon_threadsafe(self._start_coroutines, coroutines)
        self._shift.count_jobs(0)

    def _mind_the_loner(self) -> None:
        """Start it once its neighbours are done. If they take long, leave it to this worker's replacement.

        If there can be none, put it off, or it would come straight back and hold up the queue.
        """
        run, deadline = self._alone, self._alone_waits_until
        if run is None or deadline is None:
            return
        if len(self._held) == 1 and self._shift.working:
            self._alone_waits_until = None
            self._dispatch([run])
        elif not self._shift.working:
            self._give_up_loner(run, {})
        elif self._shift.crowded:
            self._give_up_loner(run, _NO_ROOM)
        elif monotonic() > deadline:
            self._give_up_loner(run, {})
            self._shift.leave("suspect_job")

    def _give_up_loner(self, run: Run, report: Report) -> None:
        now = monotonic()
        ending = reported(run.uid, run.batch.leased, report, now, now)
        with self._lock:
            self._journal.append(ending)
        self._alone = self._alone_waits_until = None
        del self._held[run.uid]
        self._shift.feed.desks[run.queue].endings.append(ending)

    def _collect(self) -> None:
        self._rung, stopped, desks = False, False, self._shift.feed.desks
        if not self._ended:
            return
        for _ in range(len(self._ended)):
            run, ending = self._ended.popleft()
            desks[run.batch.queue].endings.append(ending)
            if self._held.get(run.uid) is run:
                del self._held[run.uid]
            self._idle_threads += run.coroutine is None
            stopped |= run.stop is not None
            if run is self._alone:
                self._alone = None
        self._shift.check_memory()
        if stopped:
            self._shift.after_stop()
        if self._performer.started_late:
            self._performer.started_late = False
            self._shift.feed.allow_later_starts()

    def _compact(self) -> None:
        journal = self._journal
        if journal.size > (self._compact_above if self._held else 0):
            with self._lock:
                journal.keep(self._held.keys() | self._shift.feed.ended_uids())
            self._compact_above = _COMPACT_ABOVE + 4 * journal.size

    def _sleep(self, fds: list[int], seconds: float) -> list[int]:
        readable = sleep(fds, min(seconds, 0.1) if self._alone_waits_until else seconds)
        if self._bell in readable:
            os.read(self._bell, 4096)
        return readable

    # What follows runs on the jobs' threads and on the loop.

    def _serve_thread(self) -> None:
        while True:
            self._perform(self._for_threads.get())  # an idle thread keeps no job's arguments alive

    def _perform(self, run: Run) -> None:
        self._stopper.threads[run] = threading.get_ident()
        self._end(run, self._context.copy().run(self._performer.perform, run))

    def _start_coroutines(self, runs: list[Run]) -> None:
        loop = self._loop
        for run in runs:
            asyncio.Task(self._serve_coroutine(run), loop=loop, context=self._context.copy(), eager_start=True)

    async def _serve_coroutine(self, run: Run) -> None:
        self._end(run, await self._performer.aperform(run))

    def _note_start(self, uid: bytes, started: float, deadline: float, task: bytes) -> None:
        with self._lock:
            self._journal.note_start(uid, started, deadline, task)
        if self._journal.words[STALLED]:  # only now, so that either the supervisor sees the start or the job sees this
            raise NotStarted({})

    def _end(self, run: Run, ending: bytes) -> None:
        with self._lock:
            self._journal.append(ending)
        self._ended.append((run, ending))
        self._wake()

    def _wake(self) -> None:
        if not self._rung:
            self._rung = True
            with suppress(BlockingIOError):
                os.write(self._ring, b"!")


def _activity(held: dict[bytes, Run]) -> str:
    oldest = next(iter(held.values()), None)
    return "idle" if oldest is None else f"{len(held)} running: {oldest.task if oldest.known else 'unknown task'}"
