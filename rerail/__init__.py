"""Background jobs for Python on Redis.

The names load on first use, so that the `rerail` command can guard against signals before any slow import.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rerail.app import App
    from rerail.codec import Foreign
    from rerail.context import CurrentJob, JobCancelled, JobInterrupted, Stopped, TimeLimitExceeded, current_job
    from rerail.errors import (
        FormatTooNew,
        JobConflict,
        JobFailed,
        JobNotFound,
        PayloadTooLarge,
        RedisFull,
        RedisRefused,
        RedisUnavailable,
        RerailError,
        ResultUnavailable,
        SettingsError,
        UnknownType,
        Unreadable,
    )
    from rerail.gates import Circuit, Rate
    from rerail.info import Attempt, JobInfo, Outcome, Reason, State
    from rerail.job import Job
    from rerail.retry import Defer, GiveUp, Retry, RetryAfter
    from rerail.task import OutgoingJob, Prepared, Task

__all__ = [
    "App",
    "Attempt",
    "Circuit",
    "CurrentJob",
    "Defer",
    "Foreign",
    "FormatTooNew",
    "GiveUp",
    "Job",
    "JobCancelled",
    "JobConflict",
    "JobFailed",
    "JobInfo",
    "JobInterrupted",
    "JobNotFound",
    "Outcome",
    "OutgoingJob",
    "PayloadTooLarge",
    "Prepared",
    "Rate",
    "Reason",
    "RedisFull",
    "RedisRefused",
    "RedisUnavailable",
    "RerailError",
    "ResultUnavailable",
    "Retry",
    "RetryAfter",
    "SettingsError",
    "State",
    "Stopped",
    "Task",
    "TimeLimitExceeded",
    "UnknownType",
    "Unreadable",
    "current_job",
]

_MODULES = ("errors", "context", "retry", "gates", "info", "codec", "job", "task", "app")

if not TYPE_CHECKING:  # a type checker that saw this would accept any name

    def __getattr__(name: str) -> object:
        for module in _MODULES if name in __all__ else ():
            if name in (names := vars(import_module(f"rerail.{module}"))):
                return globals().setdefault(name, names[name])
        raise AttributeError(f"module 'rerail' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
