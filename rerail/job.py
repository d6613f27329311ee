"""A job's handle."""

import time
from typing import TYPE_CHECKING, Generic, TypeVar

from rerail.durations import Duration, seconds
from rerail.errors import JobFailed
from rerail.info import JobInfo, State
from rerail.store.calls import Op, Pause

if TYPE_CHECKING:
    from rerail.app import App
    from rerail.store.changes import Action

T = TypeVar("T")
V = TypeVar("V")

_FIRST_POLL, _LONGEST_POLL = 0.0005, 0.1


class Job(Generic[T]):
    """Each method asks Redis, raises JobNotFound if the job isn't there, and has an async twin that starts with `a`."""

    __slots__ = ("_app", "id")

    def __init__(self, app: "App", id: str) -> None:
        self._app = app
        self.id = id

    def info(self) -> JobInfo:
        return self._run(self._info())

    def result(self, timeout: Duration | None = None) -> T:
        """Wait for the job to finish. Raises JobFailed if it is dead or cancelled, or TimeoutError."""
        return self._run(self._result(timeout))

    def cancel(self) -> None:
        """End the job now, or have its worker stop it. Raises JobConflict if it has succeeded or is dead."""
        self._run(self._change("cancel"))

    def retry(self) -> None:
        """Make a dead, cancelled or retrying job runnable now. Raises JobConflict otherwise, or if its key is taken."""
        self._run(self._change("retry"))

    def delete(self) -> None:
        """Raises JobConflict if the job is running."""
        self._run(self._change("delete"))

    async def ainfo(self) -> JobInfo:
        return await self._arun(self._info())

    async def aresult(self, timeout: Duration | None = None) -> T:
        return await self._arun(self._result(timeout))

    async def acancel(self) -> None:
        await self._arun(self._change("cancel"))

    async def aretry(self) -> None:
        await self._arun(self._change("retry"))

    async def adelete(self) -> None:
        await self._arun(self._change("delete"))

    def _run(self, op: Op[V]) -> V:
        return self._app.store.link.run(op)

    async def _arun(self, op: Op[V]) -> V:
        await self._app.aload()
        return await self._app.store.link.arun(op)

    def _info(self) -> Op[JobInfo]:
        from rerail.store import reads  # the store is slow to import, and defining tasks doesn't need it

        return (yield from reads.one(self._app.store, self.id, "all")).info(self._app.codec)

    def _change(self, action: "Action") -> Op[None]:
        from rerail.store import changes

        yield from changes.change_one(self._app.store, action, self.id)

    def _result(self, timeout: Duration | None) -> Op[T]:
        from rerail.store import reads

        store, began = self._app.store, time.monotonic()
        limit = float("inf") if timeout is None else seconds("timeout", timeout)
        while True:
            job = yield from reads.one(store, self.id, "result")
            if job.state is State.SUCCEEDED:
                result: T = job.result(self._app.codec)
                return result
            if job.state in (State.DEAD, State.CANCELLED):
                raise JobFailed(job.epitaph())
            waited = time.monotonic() - began
            if waited >= limit:
                raise TimeoutError(f"Job {self.id} is still {job.state} after {limit:g}s")
            yield Pause(min(_FIRST_POLL + waited / 5, _LONGEST_POLL, limit - waited))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<Job {self.id}>"
