"""What a supervisor tells others of its pool: its exporter through a shared file, and operators through Redis."""

import os
import socket
import time
import zlib
from dataclasses import dataclass
from typing import NamedTuple

from msgpack import packb, unpackb

from rerail.overview import PoolInfo, RunningJob, WorkerInfo
from rerail.store.records import job_id, task_name
from rerail.store.store import moment
from rerail.worker.journal import BUSY

from .release import Release
from .state import Pool, Worker

WORKER_STATES = ("starting", "idle", "busy", "retiring")
RESTART_REASONS = (
    "crashed",
    "stalled",
    "stuck_job",
    "stopped_job",
    "suspect_job",
    "lease_lost",
    "max_jobs",
    "max_memory",
    "signal",
)
_JOBS_SHOWN = 10


class WorkerStatus(NamedTuple):
    pid: int
    slot: int
    state: str


@dataclass(frozen=True)
class PoolStatus:
    id: str
    state: str
    workers: list[WorkerStatus]
    restarts: dict[str, int]
    turned_at: float
    """On the monotonic clock."""
    redis_up: bool
    queues: list[str]
    tasks: list[tuple[str, str]]
    """Queue and name."""


def write(pool: Pool, state: str, now: float, redis_up: bool) -> None:
    workers = [(worker.pid, worker.slot, worker.state) for worker in pool.alive]
    data = packb((pool.id, state, workers, pool.restarts, now, redis_up))
    os.pwrite(pool.status_fd, len(data).to_bytes(4) + zlib.crc32(data).to_bytes(4) + data, 0)


def read(fd: int, release: Release) -> PoolStatus:
    while True:
        raw = os.pread(fd, os.fstat(fd).st_size, 0)
        data = raw[8 : 8 + int.from_bytes(raw[:4])]
        if data and zlib.crc32(data) == int.from_bytes(raw[4:8]):  # else it was being written
            break
        time.sleep(0.001)
    id, state, workers, restarts, turned_at, redis_up = unpackb(data)
    queues = release.queues
    tasks = [(task.queue, task.name) for task in release.manifest.tasks]
    return PoolStatus(
        id, state, [WorkerStatus(*each) for each in workers], restarts, turned_at, redis_up, queues, tasks
    )


def describe(pool: Pool, release: Release, state: str) -> PoolInfo:
    return PoolInfo(
        id=pool.id,
        host=socket.gethostname(),
        pid=os.getpid(),
        app=release.settings.app or "",
        state=state,
        queues=release.queues,
        concurrency=release.settings.concurrency,
        started_at=moment(pool.started_at),
        workers=[describe_worker(worker) for worker in pool.alive],
        leader=False,
    )


def describe_worker(worker: Worker) -> WorkerInfo:
    now = time.monotonic()
    running = [job for job in worker.journal.read() if job.running] if worker.journal.words[BUSY] else []
    jobs = [
        RunningJob(job_id(job.queue, job.uid.decode()), task_name(job.task), round(now - (job.started or now), 3))
        for job in running[:_JOBS_SHOWN]
    ]
    return WorkerInfo(worker.name, worker.pid, worker.slot, worker.state, len(running), jobs)
