"""Drives the store's real scripts by hand, in place of workers, supervisors and schedulers."""

import time
from hashlib import sha1
from pathlib import Path
from typing import NamedTuple

import pytest

from rerail import App
from rerail.info import Outcome
from rerail.store import endings, leases, policies, queues, upkeep
from rerail.store.calls import Call, Script
from rerail.store.link import Link
from rerail.store.records import job_id, split_record, task_name
from rerail.store.store import Store
from tests.support.servers import TOPOLOGIES

QUEUE = "default"
PREFIX = b"rerail:{default}:"
KEEP_ALL = policies.Retention(None, 2**40, None)
KEEP_NOTHING = policies.Retention(0, 0, 0)
FAILED = {"outcome": Outcome.FAILED, "error": "OSError: down", "kind": "OSError: down", "traceback": "Traceback"}

on_every_topology = pytest.mark.parametrize("topology", TOPOLOGIES, indirect=True)

_PRELUDE = (Path(__file__).parent / "clock.lua").read_bytes()
_EXPIRE = """
local time = redis.call('TIME')
for _, key in ipairs(redis.call('KEYS', '*')) do
  local left = redis.call('PTTL', key)
  if left >= 0 and time[1] * 1000 + time[2] / 1000 + left < ARGV[1] * 1000 + 50 then redis.call('DEL', key) end
end
"""


class TimedStore(Store):
    """Its scripts see a clock that moves only when the test moves it. It also stands in for `time` in leases.py."""

    def __init__(self, link):
        super().__init__(link, "rerail")
        self.now = 3e9
        self._scripts = {}

    def monotonic(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds
        self.link.call(Call(PREFIX, ("EVAL", _EXPIRE, 0, repr(self.now))))

    def source(self, name, source):
        return source

    def call(self, name, queue, *args, durable=False):
        call = super().call(name, queue, *args, repr(self.now), durable=durable)
        if name not in self._scripts:
            source = _PRELUDE + self.source(name, call.script.source)
            self._scripts[name] = Script(sha1(source).hexdigest().encode(), source)
        script = self._scripts[name]
        return Call(call.key, (b"EVALSHA", script.sha, *call.command[2:]), script, durable)


class Lease(NamedTuple):
    id: str
    uid: bytes
    leased: float
    record: bytes
    note: leases.Note | None

    @property
    def task(self):
        return task_name(split_record(self.record)[1])


class Rig:
    def __init__(self, url, make_store=lambda link: Store(link, "rerail"), queue=QUEUE):
        self.app = App(redis_url=url, namespace="rerail")
        self.store = self.app.store = make_store(Link(url))
        self.run = self.store.link.run
        self.admin = self.app.admin
        self.queue = queue
        self.monotonic = getattr(self.store, "monotonic", time.monotonic)
        self._workers = 0

    def task(self, name="work", **options):
        """Defines it, or defines it anew as a deploy would, and publishes it."""
        self.app.definitions.pop(name, None)
        task = self.app.task(lambda *args, **kwargs: None, name=name, **{"queue": self.queue} | options)
        self.publish()
        return task

    def publish(self, retention=KEEP_ALL):
        self.run(policies.publish(self.store, self.queue, self.app.manifest().tasks, retention))

    def worker(self, pool="pool", lease_timeout=1.0):
        self._workers += 1
        owner = leases.Owner(pool, f"{pool}-{self._workers}")
        self.heartbeat(pool, new=[owner.name], lease_timeout=lease_timeout)
        return Worker(self, owner)

    def heartbeat(self, pool="pool", new=(), known=(), lease_timeout=1.0):
        return self.run(leases.heartbeat(self.store, self.queue, pool, lease_timeout, new, known))

    def promote(self):
        return self.run(upkeep.promote(self.store, self.queue, 1.0))

    def reclaim(self):
        events, more = [], True
        while more:
            more, some = self.run(upkeep.reclaim(self.store, self.queue, "leader"))
            events += some
        return events

    def trim(self, retention=KEEP_NOTHING):
        self.publish(retention)
        while self.run(upkeep.trim(self.store, self.queue, retention)):
            pass

    def wait(self, seconds):
        """Let time pass, and do what has come due."""
        self.store.advance(seconds)
        while self.promote().next_in <= 0:
            pass

    def lose_hosts(self):
        """Let every pool's leases lapse."""
        events = []
        for _ in range(3):
            self.store.advance(0.5)
            events += self.reclaim()
        return events

    def describe(self):
        return self.run(queues.describe(self.store, self.queue))

    def counts(self):
        return {state: count for state, count in self.describe().counts.items() if count}

    def counters(self, pool="pool"):
        return self.run(queues.counters(self.store, self.queue, pool))


class Worker:
    def __init__(self, rig, owner):
        self.rig, self.owner = rig, owner
        self.number = 0
        self.held = {}
        self.reply = self.request = None

    def lease(self, limit=1, *, serial=False):
        return self.exchange(limit=limit, serial=serial)

    def lease_ids(self, limit=100, **options):
        return [lease.id for lease in self.lease(limit, **options)]

    def end(self, lease, report=None, result=b""):
        """Without a report, it succeeded. Returns the events."""
        self.exchange([self.ending(lease, report, result)])
        return self.reply and self.reply.events

    def work(self, report=None, limit=1):
        """Lease, and end what was leased. Returns the ids."""
        leased = self.lease(limit)
        self.exchange([self.ending(lease, report) for lease in leased])
        return [lease.id for lease in leased]

    def ending(self, lease, report=None, result=b""):
        if self.held.get(lease.id) == lease:
            del self.held[lease.id]
        now = self.rig.monotonic()
        if report is not None:
            return endings.reported(lease.uid, lease.leased, report, now, now)
        enqueued, header, _ = split_record(lease.record)
        return endings.success(lease.uid, lease.leased, now, now, enqueued, len(lease.record), header, result)

    def exchange(self, ended=(), limit=0, serial=False):
        """The new leases, or None if the owner is gone."""
        self.number += 1
        self.request = leases.Request(self.number, b"".join(ended), len(self.held), limit, serial, 0.25)
        reply = self.reply = self.send(self.request)
        if reply is None:
            return None
        leased = [
            Lease(job_id(self.rig.queue, uid.decode()), uid, reply.leased, record, reply.notes.get(index))
            for index, (uid, record) in enumerate(zip(reply.uids, reply.records, strict=True))
        ]
        self.held |= {lease.id: lease for lease in leased}
        return leased

    def send(self, request):
        return self.rig.run(leases.exchange(self.rig.store, self.rig.queue, self.owner, request))

    def settle(self, *ended):
        """As its supervisor would."""
        return self.rig.run(leases.settle(self.rig.store, self.rig.queue, self.owner, ended))

    def release(self):
        self.rig.run(leases.release(self.rig.store, self.rig.queue, self.owner))
