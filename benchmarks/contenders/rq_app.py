import logging
from datetime import timedelta

from redis import Redis
from rq import Queue, Retry, SimpleWorker

from benchmarks.contenders.jobs import URL, WORK, job

queue = Queue(connection=Redis.from_url(URL))
OPTIONS = {"result_ttl": 0, "retry": Retry(max=WORK.attempts - 1)}


def enqueue(n: int, delay: float) -> None:
    if delay:
        queue.enqueue_in(timedelta(seconds=delay), job, n, **OPTIONS)
    else:
        queue.enqueue(job, n, **OPTIONS)


def enqueue_many(jobs: range) -> None:
    queue.enqueue_many([Queue.prepare_data(job, (n,), **OPTIONS) for n in jobs])


if __name__ == "__main__":
    logging.disable()
    SimpleWorker([queue], connection=queue.connection).work(with_scheduler=True)
