import os
from datetime import UTC, datetime
from itertools import batched
from typing import Any

from benchmarks.contenders.jobs import QUEUES, URL, WORK, arguments, async_job, job
from benchmarks.work import TASK
from rerail import App, Circuit, Rate, Retry

app = App(redis_url=URL)

# These gates never shut for want of room, so a trial measures what it costs to pass one.
GATES: dict[str, dict[str, Any]] = {
    "circuit": {"circuit": Circuit("provider")},
    "rate": {"rate": Rate(100_000)},
    "max_running": {"max_running": 10_000},
}
task = app.task(
    name=TASK,
    queue=QUEUES[0],
    retry=Retry(max_attempts=WORK.attempts, base_delay=WORK.backoff, jitter=0),
    **GATES.get(WORK.option, {}),
)(async_job if WORK.coroutine else job)
tasks = [task, *(app.task(name=f"{TASK}_{queue}", queue=queue)(job) for queue in QUEUES[1:])]


def nothing() -> None:
    pass


for number in range(WORK.spare_tasks):
    app.task(name=f"shop.tasks.spare_{number}", queue=QUEUES[0])(nothing)
if WORK.option == "hourly":
    hourly = app.task(name="shop.tasks.hourly", queue=QUEUES[0], rate=Rate(1, per=3600))(nothing)
if due := os.environ.get("BENCH_DUE"):
    task = task.using(at=datetime.fromtimestamp(float(due), UTC))


def _task_for(n: int) -> Any:
    if WORK.option == "key":
        return task.using(key=f"job-{n}")
    if WORK.option == "priority":
        return task.using(priority=1 + n % 10)
    return tasks[n % WORK.queues] if WORK.queues > 1 else task


def enqueue(n: int, delay: float) -> None:
    (task.using(delay=delay) if delay else task).enqueue(*arguments(n))


async def aenqueue(n: int, delay: float) -> None:
    await task.aenqueue(n)


def enqueue_many(jobs: range) -> None:
    for part in batched(jobs, 100_000):  # Or the handles of ten million jobs would pile up.
        app.enqueue_many(_task_for(n).prepare(*arguments(n)) for n in part)
