"""What a pool knows of an app without importing it."""

from dataclasses import dataclass
from typing import Any

from rerail.cron import Timing


@dataclass(frozen=True)
class TaskPolicy:
    name: str
    aliases: list[str]
    queue: str
    timeout: float | None
    priority: int
    retry: dict[str, Any]
    """max_attempts, max_crashes, waits, jitter."""
    circuit: dict[str, Any] | None
    """name, failures, cooldown."""
    rate: dict[str, Any] | None
    """count, per."""
    max_running: int | None
    on_dead: dict[str, Any] | None
    """task, queue, and the follow-up's options and extra as `Options` has them."""


@dataclass(frozen=True)
class Schedule:
    name: str
    task: str
    queue: str
    timing: Timing
    overlap: bool
    body: bytes
    options: bytes


@dataclass(frozen=True)
class Manifest:
    redis_url: str | None
    namespace: str | None
    """Both as passed to `App`."""
    queues: list[str]
    tasks: list[TaskPolicy]
    schedules: list[Schedule]

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> "Manifest":
        tasks = [TaskPolicy(**task) for task in plain["tasks"]]
        return Manifest(**{**plain, "tasks": tasks, "schedules": list(map(schedule_from_plain, plain["schedules"]))})


def schedule_from_plain(plain: dict[str, Any]) -> Schedule:
    return Schedule(**{**plain, "timing": Timing(**plain["timing"])})
