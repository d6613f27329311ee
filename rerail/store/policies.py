"""Publishing what a queue's scripts need to know of the app and the settings."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from msgpack import packb

from rerail.manifest import TaskPolicy
from rerail.overview import PublishedTask
from rerail.settings import Settings
from rerail.store.calls import Call, Op
from rerail.store.server import Server
from rerail.store.store import Store, unpack

_KEEP_FINISHED_MEMORY = 128 * 2**20


class Retention(NamedTuple):
    finished: float | None
    memory: int
    dead: float | None

    def pack(self) -> bytes:
        return _pack(self._asdict())


def retention_for(settings: Settings, server: Server, queues: int) -> Retention:
    """Unless told otherwise, finished jobs leave three quarters of a small Redis to those that still have to run."""
    share = server.maxmemory // (4 * max(queues, 1)) or _KEEP_FINISHED_MEMORY
    memory = settings.keep_finished_memory or min(share, _KEEP_FINISHED_MEMORY)
    return Retention(settings.keep_finished, memory, settings.keep_dead)


def publish(store: Store, queue: str, tasks: Iterable[TaskPolicy], retention: Retention) -> Op[None]:
    words: list[str | bytes] = []
    for task in tasks:
        for name in (task.name, *task.aliases):
            words += name, _stored(task)
    yield from store.opening(store.call("publish", queue, retention.pack(), *words))
    cursor = b"0"
    while (cursor := (yield store.call("retry_gates", queue, cursor))) != b"0":
        pass


def published(store: Store, queue: str) -> Op[dict[str, PublishedTask]]:
    """By name and alias."""
    prefix = store.prefix(queue)
    reply = yield Call(prefix, ("HGETALL", prefix + b"policies"))
    policies = zip(reply[::2], map(unpack, reply[1::2]), strict=True)
    return {name.decode(): PublishedTask(policy["queue"], policy["priority"]) for name, policy in policies}


def _stored(task: TaskPolicy) -> bytes:
    fragile = 1 in (task.retry["max_attempts"], task.retry["max_crashes"])
    return _pack(
        {
            "name": task.name,
            "queue": task.queue,
            "priority": task.priority,
            "retry": task.retry,
            "circuit": task.circuit,
            "rate": task.rate,
            "max_running": task.max_running,
            "on_dead": task.on_dead and packb(task.on_dead),
            "watched": bool(fragile or task.circuit or task.rate or task.max_running),
        }
    )


def _pack(values: dict[str, Any]) -> bytes:
    """Lua's msgpack knows strings but not binaries, and a nil is best left out."""
    packed: bytes = packb({name: value for name, value in values.items() if value is not None}, use_bin_type=False)
    return packed
