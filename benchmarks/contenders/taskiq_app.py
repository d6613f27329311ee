from taskiq import SimpleRetryMiddleware
from taskiq_redis import ListQueueBroker

from benchmarks.contenders.jobs import URL, WORK, async_job
from benchmarks.work import TASK

broker = ListQueueBroker(URL)
labels = {}
if WORK.kind == "flaky":
    broker.add_middlewares(SimpleRetryMiddleware())
    labels["retry_on_error"] = True
task = broker.task(task_name=TASK, **labels)(async_job)


async def aenqueue(n: int, delay: float) -> None:
    await task.kiq(n)
