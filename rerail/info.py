"""What is known of a job, as plain values."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any


class State(StrEnum):
    SCHEDULED = "scheduled"
    WAITING = "waiting"
    RUNNING = "running"
    RETRYING = "retrying"
    SUCCEEDED = "succeeded"
    DEAD = "dead"
    CANCELLED = "cancelled"


class Outcome(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CRASHED = "crashed"
    LOST = "lost"
    INTERRUPTED = "interrupted"
    DEFERRED = "deferred"
    CANCELLED = "cancelled"


class Reason(StrEnum):
    """Why a job is dead; or, for the last two, why it was cancelled though nobody asked."""

    EXHAUSTED = "exhausted"
    PERMANENT = "permanent"
    CRASHES = "crashes"
    UNKNOWN_TASK = "unknown_task"
    UNREADABLE = "unreadable"
    EXPIRED = "expired"
    REPLACED = "replaced"


DEAD_REASONS = tuple(reason for reason in Reason if reason not in (Reason.EXPIRED, Reason.REPLACED))


@dataclass(frozen=True, slots=True)
class Attempt:
    number: int
    """Its place in the job's history, from 1."""
    outcome: Outcome
    started_at: datetime
    finished_at: datetime
    worker: str
    error: str | None
    traceback: str | None
    retry_at: datetime | None


@dataclass(frozen=True, slots=True)
class JobInfo:
    id: str
    task: str
    queue: str
    state: State
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    enqueued_at: datetime
    changed_at: datetime
    next_run_at: datetime | None
    """When a scheduled or retrying job becomes runnable."""
    reason: Reason | None
    result: Any
    attempts: list[Attempt]
    meta: dict[str, Any]
    priority: int
    group: str | None
    key: str | None
    expires_at: datetime | None
    worker: str | None
    """Who is running it."""
    cancelling: bool
    problem: str | None
    """Why the arguments or the result are missing, if they are."""
