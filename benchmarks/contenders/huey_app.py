import logging

from huey import RedisHuey

from benchmarks.contenders.jobs import URL, WORK, arguments, job
from benchmarks.work import TASK

logging.disable()
huey = RedisHuey("bench", url=URL, results=False, blocking=True)
task = huey.task(name=TASK, retries=WORK.attempts - 1)(job)


def enqueue(n: int, delay: float) -> None:
    if delay:
        task.schedule((n,), delay=delay)
    else:
        task(*arguments(n))
