"""One namespace in one Redis: its keys, and how its scripts are called."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from msgpack import unpackb

from rerail.errors import RedisRefused
from rerail.settings import Settings
from rerail.store.calls import Call, Op, Script, Word
from rerail.store.link import Link
from rerail.store.scripts import script

_FLEET = "@"  # no queue has this name


class Store:
    def __init__(self, link: Link, namespace: str) -> None:
        self.link = link
        self.namespace = namespace
        self.scheduler_channel = f"{namespace}:scheduler".encode()

    @classmethod
    def connect(cls, settings: Settings, *, timeout: float = 2.0, patience: float = 5.0) -> "Store":
        link = Link(
            settings.redis_url,
            settings.redis_password,
            wait_for_replica=settings.wait_for_replica,
            timeout=timeout,
            patience=patience,
        )
        return cls(link, settings.namespace)

    def prefix(self, queue: str) -> bytes:
        return _prefix(self.namespace, queue)

    def queue_of(self, key: bytes) -> str:
        return key[key.index(b"{") + 1 : key.index(b"}")].decode()

    def call(self, name: str, queue: str, *args: Word, durable: bool = False) -> Call:
        prefix, head, loaded = _start_of_call(self.namespace, name, queue)
        return Call(prefix, head + args, loaded, durable)

    def fleet(self, action: str, *args: Word) -> Call:
        return self.call("fleet", _FLEET, action, *args)

    def if_open(self, call: Call) -> Op[Any]:
        """The script's reply, or None if Redis has never heard of the queue."""
        try:
            return (yield call)
        except RedisRefused as error:
            if not is_unopened(error):
                raise
        return None

    def opening(self, call: Call) -> Op[Any]:
        """The script's reply, once the queue exists."""
        try:
            return (yield call)
        except RedisRefused as error:
            if not is_unopened(error):
                raise
        queue = self.queue_of(call.key)
        yield self.fleet("add_queues", queue)  # first, so that no job is ever in a queue that isn't listed
        yield self.call("open", queue)
        return (yield call)


def _prefix(namespace: str, queue: str) -> bytes:
    """Starts every key of the queue. The braces keep them in one slot of a Cluster."""
    return f"{namespace}:{{{queue}}}:".encode()


@lru_cache(maxsize=4096)
def _start_of_call(namespace: str, name: str, queue: str) -> tuple[bytes, tuple[Word, ...], Script]:
    prefix, loaded = _prefix(namespace, queue), script(name)
    return prefix, (b"EVALSHA", loaded.sha, b"1", prefix), loaded


def is_unopened(error: Exception) -> bool:
    return "RERAIL_UNOPENED" in str(error)


def unpack(data: bytes) -> Any:
    """What a script packed. Its text comes from stored names, which may be corrupt."""
    return unpackb(data, unicode_errors="replace")


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
