"""Background jobs for Python on Redis."""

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
