"""The supervisor's dealings with Redis: policies, owners, heartbeats, and the debts of its workers.

Its calls have short deadlines and are tried again on a later turn, so the loop keeps turning while Redis hangs.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from rerail.errors import FormatTooNew, RedisRefused, RerailError, SettingsError
from rerail.events import log_events
from rerail.info import Outcome
from rerail.logs import log
from rerail.outage import Outage
from rerail.overview import PoolInfo
from rerail.store import fleet, leases, policies
from rerail.store.calls import Op, together
from rerail.store.leases import Beat, Owner
from rerail.store.server import inspect_server
from rerail.store.store import Store

from . import watch
from .release import Release
from .state import Pool, Worker

_AFTER_FAILURE = 0.1
_ANNOUNCE_EVERY = 1.0


class Registrar:
    def __init__(self, pool: Pool, release: Release, describe: Callable[[], PoolInfo]) -> None:
        self._pool, self._release, self._describe = pool, release, describe
        self._settings = release.settings
        self.store = Store.connect(release.settings, timeout=0.5, patience=0)
        self.server = release.server
        self.redis_up = release.server is not None
        self.failures = 0
        self._outage = Outage("Redis")
        self._published: set[str] = set()
        self._rank: bytes | None = None
        self._rest_until = self._beat_at = self._announce_at = 0.0

    @property
    def retention(self) -> policies.Retention | None:
        return self.server and policies.retention_for(self._settings, self.server, len(self._release.manifest.queues))

    def attend(self, now: float) -> None:
        """Raises SettingsError if the pool must not run on this Redis."""
        if now < self._rest_until:
            return
        try:
            if self.server is None:
                self._inspect()
            results = self.store.link.run(together(self._due(now)))
        except SettingsError:
            raise
        except RerailError as error:
            results = [error]
        for result in results:
            if isinstance(result, FormatTooNew):
                raise result
        if error_ := next((result for result in results if result), None):
            self.redis_up, self.failures = False, self.failures + 1
            self._outage.failed(error_)
            self._rest_until = time.monotonic() + _AFTER_FAILURE
            self._beat_at = 0.0
        elif results:
            self.redis_up = True
            self._outage.over()
        self._pool.workers[:] = [worker for worker in self._pool.workers if worker.alive or worker.queues]

    def announce_soon(self) -> None:
        self._announce_at = 0.0

    def depart(self) -> None:
        if self.redis_up:
            ops = [leases.depart(self.store, queue, self._pool.id) for queue in self._release.queues]
            with suppress(RerailError):
                self.store.link.run(together([*ops, fleet.withdraw(self.store, self._pool.id)]))

    def _inspect(self) -> None:
        try:
            self.server = inspect_server(self.store)
        except RedisRefused as error:
            raise SettingsError(str(error)) from None
        if not self.server.persistent:
            log.warning(
                "Redis has no append-only file, so its restart loses the jobs since its last snapshot, if any",
                advice="turn on persistence with appendonly yes",
            )

    def _due(self, now: float) -> list[Op[None]]:
        pool = self._pool
        beat = now >= self._beat_at
        if beat:
            self._beat_at = now + min(0.5, self._settings.lease_timeout / 5)
        by_queue: defaultdict[str, list[Worker]] = defaultdict(list)
        for worker in pool.workers:
            for queue in worker.queues:
                by_queue[queue].append(worker)
        # A reload's policies come into force only if all of its workers can.
        ready = [worker for worker in pool.new if worker.ready]
        newcomers = ready if not pool.stopping and (len(ready) >= pool.target or not pool.old) else []
        ops = []
        for queue, workers in by_queue.items():
            new = [worker for worker in newcomers if queue in worker.queues and queue not in worker.registered]
            if beat or new or any(worker.debts or not worker.alive for worker in workers):
                ops.append(self._attend_queue(queue, workers, new))
        if now >= self._announce_at or (newcomers and self._rank is None):
            self._announce_at = now + min(_ANNOUNCE_EVERY, self._settings.lease_timeout / 3)
            ops.append(self._announce(bool(newcomers)))
        return ops

    def _attend_queue(self, queue: str, workers: list[Worker], new: list[Worker]) -> Op[None]:
        store, pool, retention = self.store, self._pool, self.retention
        if new and queue not in self._published and retention:  # before any owner exists to lease without them
            yield from policies.publish(store, queue, self._release.manifest.tasks, retention)
            self._published.add(queue)
        known = {worker.name: worker for worker in workers if worker.alive and queue in worker.registered}
        beat = yield from leases.heartbeat(
            store, queue, pool.id, self._settings.lease_timeout, [worker.name for worker in new], known
        )
        for worker in new:
            worker.registered.append(queue)
        if not beat.published:
            self._published.discard(queue)
        self._obey(beat, known)
        for worker in workers:
            owner = Owner(pool.id, worker.name)
            if queue in worker.debts:
                log_events(queue, (yield from leases.settle(store, queue, owner, worker.debts[queue])))
                del worker.debts[queue]
            if not worker.alive:
                yield from leases.release(store, queue, owner)
                worker.queues.remove(queue)

    def _obey(self, beat: Beat, known: dict[str, Worker]) -> None:
        now = time.monotonic()
        for worker in map(known.__getitem__, beat.gone):
            if not worker.retiring:
                log.error("a worker's leases are gone, replacing it", pid=worker.pid, slot=worker.slot)
                self._pool.retire(worker, "lease_lost")
            if beat.published:  # else Redis has lost its data, and nobody else is going to run these jobs
                watch.stop_jobs(worker, Outcome.INTERRUPTED, now)
        for name in {owner for _, owner in beat.cancelled}:
            watch.stop_jobs(known[name], Outcome.CANCELLED, now, {uid for uid, _ in beat.cancelled})

    def _announce(self, in_force: bool) -> Op[None]:
        store, ttl = self.store, self._settings.lease_timeout
        missing = yield from fleet.announce(store, self._describe(), ttl)
        if in_force if self._rank is None else missing:
            schedules = self._release.manifest.schedules
            self._rank = yield from fleet.declare(store, self._pool.id, ttl, schedules, self._rank or b"")
