"""Who blocks the event loop, and which coroutines have lost time by it."""

import asyncio
from collections.abc import Mapping
from time import monotonic

from rerail.context import running
from rerail.worker.run import Run

SAMPLE_EVERY = 0.1
_NOTICEABLE, _SHARE = 0.5, 0.25


class Blame:
    """Samples the loop from another thread. A loop that is only busy keeps changing tasks, and holds nobody up."""

    def __init__(self, loop: asyncio.AbstractEventLoop, held: Mapping[bytes, Run]) -> None:
        self._loop, self._held = loop, held
        self._task: asyncio.Task[object] | None = None
        self._sampled = monotonic()
        self._turned = True

    def has_the_loop(self, run: Run) -> bool:
        """The job is running on it now, or one of its subtasks is."""
        return _job_of(asyncio.current_task(self._loop)) is run

    def sample(self) -> None:
        task, now = asyncio.current_task(self._loop), monotonic()
        late = now - self._sampled > _NOTICEABLE  # the task has held the GIL too
        if task and (late or (task is self._task and not self._turned)):
            blocker = _job_of(task)
            for run in list(self._held.values()):
                if run.exposed and run.coroutine and run is not blocker:
                    run.held_up += now - max(self._sampled, run.started)
        self._task, self._sampled = task, now
        if task and self._turned:
            self._turned = False
            self._loop.call_soon_threadsafe(self._note_turn)

    def _note_turn(self) -> None:
        self._turned = True


def is_excused(run: Run) -> bool:
    """Never a job that runs alone, or a background task that blocks the loop would have it run for ever."""
    alone = run.note and run.note.alone
    return not alone and run.held_up >= max(_NOTICEABLE, _SHARE * (monotonic() - run.started))


def _job_of(task: "asyncio.Task[object] | None") -> object:
    return task and task.get_context().get(running)
