"""What operators ask for and are told, as plain values."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from rerail.info import JobInfo, Reason, State

UNFINISHED = (State.WAITING, State.RUNNING, State.SCHEDULED, State.RETRYING)


@dataclass(frozen=True, kw_only=True)
class Filter:
    state: State | None = None
    queue: str | None = None
    task: str | None = None
    reason: Reason | None = None
    error: str | None = None
    """Text that the latest attempt's error contains, in any case."""
    since: datetime | None = None
    until: datetime | None = None
    """Both bound the time of the last change."""
    failure: str | None = None
    """The `id` of a `FailureGroup`."""


class Page(NamedTuple):
    jobs: list[JobInfo]
    cursor: str | None
    """None at the end. A page may be short or empty before that."""


@dataclass(frozen=True)
class FailureGroup:
    id: str
    queue: str
    state: State
    """Dead, retrying, or scheduled for jobs that their workers don't understand."""
    task: str
    kind: str
    """The error without what differs from job to job."""
    count: int
    first_at: datetime
    last_at: datetime
    example_id: str
    example_error: str
    reason: Reason | None


@dataclass(frozen=True)
class QueueInfo:
    name: str
    counts: dict[State, int]
    parked: int
    """Waiting jobs behind a shut gate or a pause."""
    oldest_waiting: float | None
    due_in: float | None
    """Seconds until the scheduler next makes a job runnable."""
    paused: bool
    paused_tasks: list[str]
    open_circuits: dict[str, int]
    """For each circuit that a pool has declared, for how many groups it is open."""

    @property
    def unfinished(self) -> int:
        return sum(self.counts[state] for state in UNFINISHED)


@dataclass(frozen=True)
class CircuitInfo:
    queue: str
    name: str
    group: str | None
    open_since: datetime
    next_probe_at: datetime
    probing: bool


class PublishedTask(NamedTuple):
    queue: str
    priority: int


class RunningJob(NamedTuple):
    id: str
    task: str
    seconds: float


@dataclass(frozen=True)
class WorkerInfo:
    name: str
    pid: int
    slot: int
    state: str
    """starting, idle, busy or retiring."""
    running: int
    jobs: list[RunningJob]
    """The ten that have run longest."""


@dataclass(frozen=True)
class PoolInfo:
    id: str
    host: str
    pid: int
    app: str
    state: str
    """starting, running, paused, reloading or stopping."""
    queues: list[str]
    concurrency: int
    started_at: datetime
    workers: list[WorkerInfo]
    leader: bool


def served_queues(pools: Iterable[PoolInfo]) -> set[str]:
    return {queue for pool in pools if pool.state not in ("paused", "stopping") for queue in pool.queues}


@dataclass(frozen=True)
class ScheduleInfo:
    name: str
    task: str
    queue: str
    timing: str
    last_run_at: datetime | None
    last_job_id: str | None
    next_run_at: datetime


class Minute(NamedTuple):
    at: datetime
    succeeded: int
    failed: int
    """Attempts that failed, timed out, crashed or were lost."""
    dead: int
