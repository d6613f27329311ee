"""The way out: drain, interrupt, kill, and tell Redis."""

import time

from rerail.info import Outcome
from rerail.logs import log
from rerail.store.endings import lease_of
from rerail.store.records import job_id

from . import watch
from .registrar import Registrar
from .state import Pool

_PATIENCE_WITH_REDIS = 3.0
_PATIENCE_WITH_SCHEDULER = 1.0


class Shutdown:
    def __init__(self, pool: Pool, registrar: Registrar, drain: float) -> None:
        self._pool, self._registrar = pool, registrar
        self._began = time.monotonic()
        self._interrupt_at = self._began + drain
        self._kill_at = self._interrupt_at + watch.GRACE
        self._emptied: tuple[float, int] | None = None

    def hurry(self) -> None:
        self._kill_at = 0.0

    def turn(self, now: float) -> int | None:
        """The exit status, once there is nothing more to wait for."""
        for worker in self._pool.alive:
            if now >= self._kill_at:
                watch.kill(worker, "was still running at the end of the shutdown")
            elif now >= self._interrupt_at:
                watch.stop_jobs(worker, Outcome.INTERRUPTED, now)
        if self._pool.alive:
            return None
        self._emptied = emptied_at, failures = self._emptied or (now, self._registrar.failures)
        owed = [(queue, e) for worker in self._pool.workers for queue, some in worker.debts.items() for e in some]
        if owed and now < emptied_at + _PATIENCE_WITH_REDIS:
            return None
        if not owed and self._pool.workers and self._registrar.failures == failures and self._registrar.redis_up:
            return None
        if "scheduler" in self._pool.helpers and now < self._began + _PATIENCE_WITH_SCHEDULER:
            return None
        if not owed:
            return 0
        ids = sorted({job_id(queue, lease_of(ending)[0].decode()) for queue, ending in owed})
        log.error("Redis couldn't be told of these jobs, which will be reclaimed as lost", job_ids=ids)
        return 1
