"""Stopping one job among several: an exception in its thread, or the cancellation of its coroutine."""

import asyncio
import ctypes
import threading
from collections.abc import Callable, Mapping
from time import monotonic

from rerail.info import Outcome
from rerail.processes import sleep
from rerail.worker.blame import SAMPLE_EVERY, Blame, is_excused
from rerail.worker.journal import PULSE
from rerail.worker.run import STOPS, Run
from rerail.worker.shift import Shift


class Stopper:
    """Listens to the supervisor on a thread of its own, so that time limits work while the main one waits for Redis."""

    def __init__(self, shift: Shift, loop: asyncio.AbstractEventLoop, held: Mapping[bytes, Run]) -> None:
        self.lock = threading.Lock()
        """Guards the journal and `threads`."""
        self.threads: dict[Run, int] = {}
        """The jobs that run on a thread, and haven't been told to stop."""
        self._shift, self._journal, self._loop, self._held = shift, shift.journal, loop, held
        self._blame = Blame(loop, held)

    def start(self, wake: Callable[[], None]) -> None:
        """`wake` is called after every message."""
        threading.Thread(target=self._listen, args=(wake,), name="rerail-stopper", daemon=True).start()

    def shield(self, run: Run) -> None:
        """Called by a job's thread once the task is over. No stop lands in it afterwards."""
        with self.lock:
            self.threads.pop(run, None)
        _let_a_pending_exception_land()

    def _listen(self, wake: Callable[[], None]) -> None:
        stopping: list[Run] = []
        while True:
            readable = sleep([self._shift.line.fd], SAMPLE_EVERY)
            self._blame.sample()
            if readable:
                for uid, leased, outcome in self._shift.stops():
                    if (run := self._held.get(uid)) and run.batch.leased == leased:
                        stopping.append(run)
                        self._stop(run, outcome)
                wake()
            if stopping := [run for run in stopping if self._held.get(run.uid) is run]:
                self._take_pulse()

    def _take_pulse(self) -> None:
        """Tells the supervisor whether a stuck job's neighbours are worth waiting for."""
        if self.threads:
            self._journal.set(PULSE, monotonic())
        else:
            self._loop.call_soon_threadsafe(lambda: self._journal.set(PULSE, monotonic()))

    def _stop(self, run: Run, outcome: Outcome) -> None:
        if run.coroutine is None:
            self._stop_thread(run, outcome)
            return
        if self._blame.has_the_loop(run):  # it is the one that blocks it
            self._tell(run, outcome)
        self._loop.call_soon_threadsafe(self._stop_coroutine, run, outcome)

    def _stop_thread(self, run: Run, outcome: Outcome) -> None:
        with self.lock:
            if (thread := self.threads.pop(run, None)) and run.exposed:
                run.stop = outcome
                self._journal.note_told(run.uid)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(STOPS[outcome]))

    def _stop_coroutine(self, run: Run, outcome: Outcome) -> None:
        if run.coroutine is None:  # its thread has gone on meanwhile
            self._stop_thread(run, outcome)
        elif run.exposed:
            self._tell(run, outcome)
            run.coroutine.cancel()

    def _tell(self, run: Run, outcome: Outcome) -> None:
        with self.lock:
            self.threads.pop(run, None)
            if not run.stop:
                run.stop, run.excused = outcome, outcome is Outcome.TIMED_OUT and is_excused(run)
            self._journal.note_told(run.uid)


def _let_a_pending_exception_land() -> None:
    """Python looks for one whenever it enters a function."""
