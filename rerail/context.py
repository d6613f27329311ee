"""What a task can know of the job that it is running."""

from contextvars import ContextVar
from datetime import datetime
from typing import Any, Protocol

from rerail.errors import RerailError


class CurrentJob(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def task(self) -> str: ...
    @property
    def queue(self) -> str: ...
    @property
    def args(self) -> tuple[Any, ...]: ...
    @property
    def kwargs(self) -> dict[str, Any]: ...
    @property
    def meta(self) -> dict[str, Any]: ...
    @property
    def enqueued_at(self) -> datetime: ...
    @property
    def attempt(self) -> int:
        """From 1. Deferred and interrupted attempts don't count."""

    @property
    def is_last_attempt(self) -> bool: ...
    @property
    def stopping(self) -> bool:
        """A shutdown or a cancel is under way."""


running: ContextVar[CurrentJob] = ContextVar("rerail_job")


def current_job() -> CurrentJob:
    try:
        return running.get()
    except LookupError:
        raise RerailError(
            "current_job() works only in a task that a worker or app.testing() is running, not in a plain call. "
            "A thread that the task starts needs contextvars.copy_context()."
        ) from None


class Stopped(BaseException):
    """Raised inside a task to stop it. Like KeyboardInterrupt, it passes `except Exception`."""


class TimeLimitExceeded(Stopped):
    """The attempt has passed its time limit."""


class JobCancelled(Stopped):
    """Someone has cancelled the job."""


class JobInterrupted(Stopped):
    """The pool is shutting down, or has lost the job's lease. The job will run again."""
