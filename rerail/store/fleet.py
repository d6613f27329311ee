"""What a namespace keeps outside its queues: their names, the live pools, their schedules and the leader lock."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, NamedTuple

from msgpack import packb, unpackb

from rerail.manifest import Schedule, schedule_from_plain
from rerail.overview import PoolInfo, RunningJob, ScheduleInfo, WorkerInfo
from rerail.store.calls import Call, Op, all_of
from rerail.store.records import job_id
from rerail.store.store import Store, moment


class Lead(NamedTuple):
    leader: str
    queues: list[str]
    schedules_digest: bytes
    """Both are given only to the leader."""


def queue_names(store: Store) -> Op[list[str]]:
    return sorted(name.decode() for name in (yield store.fleet("queues")))


def now(store: Store, queue: str) -> Op[float]:
    """By the clock of the Redis that has this queue."""
    seconds, microseconds = yield Call(store.prefix(queue), ("TIME",))
    return int(seconds) + int(microseconds) / 1e6


def lead(store: Store, pool: str, ttl: float) -> Op[Lead]:
    leader, queues, digest = yield store.fleet("lead", pool, int(ttl * 1000))
    return Lead(leader.decode(), [queue.decode() for queue in queues], digest)


def resign(store: Store, pool: str) -> Op[None]:
    yield store.fleet("resign", pool)


def announce(store: Store, pool: PoolInfo, ttl: float) -> Op[bool]:
    """Whether the pool's schedules are missing."""
    status = json.dumps(asdict(pool) | {"started_at": pool.started_at.timestamp()})
    return bool((yield store.fleet("announce", pool.id, repr(ttl), status, *pool.queues)))


def declare(store: Store, pool: str, ttl: float, schedules: Iterable[Schedule], rank: bytes = b"") -> Op[bytes]:
    """Returns the pool's rank, which keeps its place if it has to declare the same schedules again."""
    new_rank: bytes = yield store.fleet("declare", pool, repr(ttl), rank, packb(list(map(asdict, schedules))))
    return new_rank


def withdraw(store: Store, pool: str) -> Op[None]:
    yield store.fleet("withdraw", pool)


def leader(store: Store) -> Op[str | None]:
    name = yield store.fleet("leader")
    return name.decode() if name else None


def pools(store: Store) -> Op[list[PoolInfo]]:
    leading, statuses = yield store.fleet("pools")
    return sorted((_pool(json.loads(status), leading) for status in statuses), key=lambda pool: pool.id)


def _pool(plain: dict[str, Any], leading: bytes | None) -> PoolInfo:
    plain["workers"] = [
        WorkerInfo(**worker | {"jobs": [RunningJob(*job) for job in worker["jobs"]]}) for worker in plain["workers"]
    ]
    return PoolInfo(**plain | {"started_at": moment(plain["started_at"]), "leader": plain["id"].encode() == leading})


def declared_schedules(store: Store) -> Op[list[Schedule]]:
    declared = yield store.fleet("schedules")
    by_name = {plain["name"]: plain for packed in declared if packed for plain in unpackb(packed)}
    return [schedule_from_plain(by_name[name]) for name in sorted(by_name)]


def describe_schedules(store: Store, schedules: Iterable[Schedule]) -> Op[list[ScheduleInfo]]:
    return all_of(_describe(store, schedule) for schedule in schedules)


def _describe(store: Store, schedule: Schedule) -> Op[ScheduleInfo]:
    prefix = store.prefix(schedule.queue)
    fired, uid = yield Call(prefix, ("HMGET", prefix + b"schedule:" + schedule.name.encode(), "fired", "job"))
    present = yield from now(store, schedule.queue)
    return ScheduleInfo(
        name=schedule.name,
        task=schedule.task,
        queue=schedule.queue,
        timing=str(schedule.timing),
        last_run_at=fired and moment(float(fired)),
        last_job_id=uid and job_id(schedule.queue, uid.decode()),
        next_run_at=moment(schedule.timing.next_after(present)),
    )
