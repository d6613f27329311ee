import logging
from dataclasses import asdict
from typing import Any
from urllib.parse import urlsplit

import dramatiq
import redis
from dramatiq.brokers.redis import RedisBroker
from dramatiq.middleware import Retries
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend

from benchmarks.contenders.jobs import QUEUES, URL, WORK, Order, arguments, job
from benchmarks.work import TASK

logging.disable()
url = urlsplit(URL)
if url.scheme == "redis+sentinel":
    sentinels = [(host, int(port)) for host, port in (node.split(":") for node in url.netloc.split(","))]
    client = redis.Sentinel(sentinels).master_for(url.path.split("/")[1])
else:
    client = redis.Redis.from_url(URL)


class EagerBroker(RedisBroker):
    """An idle consumer would sleep for up to a second between polls. Polling this often slows a drain."""

    def consume(self, queue_name: str, prefetch: int = 1, timeout: int = 0) -> Any:
        return super().consume(queue_name, prefetch, timeout=10)


broker = (EagerBroker if WORK.option == "latency" else RedisBroker)(client=client, middleware=[Retries()])
if WORK.kind == "result":
    broker.add_middleware(Results(backend=RedisBackend(client=client), store_results=True))
dramatiq.set_broker(broker)


def order_from_json(n: int, fields: dict[str, Any]) -> None:
    job(n, Order(**fields))


actors = [
    dramatiq.actor(
        order_from_json if WORK.kind == "order" else job,
        actor_name=TASK if queue == QUEUES[0] else f"{TASK}_{queue}",
        queue_name=queue,
        max_retries=WORK.attempts - 1,
        min_backoff=int(WORK.backoff * 1000),
    )
    for queue in QUEUES
]


def enqueue(n: int, delay: float) -> None:
    args = arguments(n)
    if WORK.kind == "order":
        args = n, asdict(args[1])
    actors[n % WORK.queues].send_with_options(args=args, delay=int(delay * 1000) or None)
