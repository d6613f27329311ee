from celery import Celery

from benchmarks.contenders.jobs import URL, WORK, job
from benchmarks.work import TASK

app = Celery("bench", broker=URL)
app.conf.update(task_acks_late=True, task_reject_on_worker_lost=True)
app.conf.update(worker_prefetch_multiplier=64, task_ignore_result=True)
task = app.task(
    name=TASK,
    autoretry_for=(ConnectionError,),
    max_retries=WORK.attempts - 1,
    default_retry_delay=0,
    retry_backoff=WORK.backoff,
    retry_jitter=False,
)(job)


def enqueue(n: int, delay: float) -> None:
    task.apply_async((n,), countdown=delay or None)


def enqueue_many(jobs: range) -> None:
    with app.producer_or_acquire() as producer:
        for n in jobs:
            task.apply_async((n,), producer=producer)
