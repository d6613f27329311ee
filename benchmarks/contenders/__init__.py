"""Who runs, with which settings. Each contender's app is a file beside this one."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.work import Work

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
PEERS_BIN = ROOT / ".venv-peers" / "bin"
GAP = 0.003
"""Seconds between the jobs of a paced producer."""


def warm_up(jobs: range) -> int:
    """How many jobs go untimed, while connections open and Node compiles."""
    return len(jobs) // 5


@dataclass(frozen=True)
class Contender:
    name: str
    pace: int
    """Empty jobs a second, roughly. It only sizes the trials."""
    producer: tuple[str, ...]
    workers: Callable[[Work], list[list[str]]]
    """The commands that make up one pool."""
    crash_safe: bool
    settings: str
    guarantees: str


def _producer(python: Path | str, app: str) -> tuple[str, ...]:
    return str(python), "-m", f"{__name__}.produce", f"{__name__}.{app}"


def _peer(line: str) -> list[str]:
    program, *words = line.split()
    return [str(PEERS_BIN / program), *words]


def rerail_command(*words: str) -> list[str]:
    return [sys.executable, "-m", "rerail", *words]


def rerail_pool(work: Work, workers: int = 2) -> list[list[str]]:
    concurrency = ["--concurrency", str(work.concurrency)] if work.concurrency else []
    return [rerail_command("run", f"{__name__}.rerail_app:app", "-w", str(workers), *concurrency)]


def _dramatiq_pool(work: Work) -> list[list[str]]:
    threads = work.concurrency or (1 if work.kind in ("compute", "flaky") else 4)
    # A deep prefetch would give one process all the long jobs, or fetch all the huge ones before the clock starts.
    prefetch = max(40, 2 * threads) if work.lengths else 10 if work.payload > 100_000 else max(10, 500 // work.queues)
    command = _peer(f"dramatiq {__name__}.dramatiq_app --processes 2 --threads {threads}")
    return [["env", f"dramatiq_queue_prefetch={prefetch}", *command]]


def _taskiq_pool(work: Work) -> list[list[str]]:
    options = f"--workers 2 --no-parse --log-level FATAL --max-async-tasks {work.concurrency or 100}"
    return [_peer(f"taskiq worker {__name__}.taskiq_app:broker {options}")]


_PYTHON = PEERS_BIN / "python"
_CELERY = (
    f"celery -A {__name__}.celery_app worker -c 2 -l CRITICAL --without-gossip --without-mingle --without-heartbeat"
)
_RQ = f"python -m {__name__}.rq_app"

RERAIL = Contender(
    "Rerail", 120_000, _producer(sys.executable, "rerail_app"), rerail_pool, True,
    "Default settings, 2 workers.",
    "A job survives the death of its worker or host. Keeps every attempt's history, and metrics.",
)  # fmt: skip
BULLMQ = Contender(
    "BullMQ", 22_000, ("node", str(HERE / "bullmq.mjs")), lambda work: [["node", str(HERE / "bullmq.mjs"), "work"]],
    True,
    "One Node process, concurrency 100 (two threads for jobs that compute; less for those, for 1 MB jobs "
    "and for each of many queues). Finished jobs are removed; "
    "`addBulk` of 1,000.",
    "A dead worker's job runs again when its lock has expired and the check for stalled jobs finds it.",
)  # fmt: skip
DRAMATIQ = Contender(
    "Dramatiq", 11_000, _producer(_PYTHON, "dramatiq_app"), _dramatiq_pool, True,
    "2 processes of 4 threads, prefetch 500 (one thread for jobs that compute or fail; less prefetch for long or 1 MB "
    "jobs and for each of many queues). "
    "For pick-up and lateness it polls at least every 10 ms. "
    "No middleware but retries: no time limits, no metrics. It has no bulk call.",
    "A dead worker's jobs, prefetched ones included, are requeued after its heartbeat times out. No history.",
)  # fmt: skip
TASKIQ = Contender(
    "taskiq", 10_000, _producer(_PYTHON, "taskiq_app"), _taskiq_pool, False,
    "2 processes on uvloop, 100 coroutines each, list broker, no argument parsing, no results. It has no bulk call.",
    "Not crash-safe: a job leaves Redis before it runs. This broker has no delayed jobs.",
)  # fmt: skip
HUEY = Contender(
    "huey", 6_000, _producer(_PYTHON, "huey_app"),
    lambda work: [_peer(f"huey_consumer {__name__}.huey_app.huey -w 2 -k process -q -n")], False,
    "2 processes, blocking pop, no results. It has no bulk call.",
    "Not crash-safe: a job leaves Redis before it runs.",
)  # fmt: skip
CELERY = Contender(
    "Celery", 1_700, _producer(_PYTHON, "celery_app"), lambda work: [_peer(_CELERY)], True,
    "2 prefork processes, late acks, reject on worker lost, prefetch multiplier 64, no results, gossip or "
    "heartbeats. Bulk sends share one producer.",
    "A dead host's jobs come back after the visibility timeout. Delayed jobs wait in a worker's memory.",
)  # fmt: skip
RQ = Contender(
    "RQ", 800, _producer(_PYTHON, "rq_app"), lambda work: [_peer(_RQ), _peer(_RQ)], True,
    "2 `SimpleWorker`s (no fork for each job) with the scheduler, no results; `enqueue_many`.",
    "A dead worker's job is retried or marked as failed by a later clean-up.",
)  # fmt: skip

EVERYONE = (RERAIL, BULLMQ, DRAMATIQ, TASKIQ, HUEY, CELERY, RQ)
