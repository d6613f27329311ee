"""The supervisor's one loop. It has one thread and no user code, which is what makes its forks safe."""

import os
import time
from collections import Counter
from signal import Signals

from rerail import logs
from rerail.errors import SettingsError
from rerail.logs import log
from rerail.processes import sleep
from rerail.worker.journal import BUSY

from . import children, stalls, status, watch
from .burst import Burst
from .crew import Crew
from .helpers import Helpers
from .registrar import Registrar
from .release import Release
from .reload import Reloader
from .shutdown import Shutdown
from .signals import Inbox
from .state import Pool
from .systemd import Notifier

_BUSY_TURN, _IDLE_TURN = 0.025, 0.1
_MOST_WORKERS = 1024
_BURST_START_FAILURES = 3


class Supervisor:
    def __init__(self, pool: Pool, release: Release, inbox: Inbox, notifier: Notifier) -> None:
        self._pool, self._release, self._inbox, self._notifier = pool, release, inbox, notifier
        self._settings = release.settings
        self._crew = Crew(pool, release)
        self.helpers = Helpers(pool, release)
        self.reloader = Reloader(pool, release, notifier, inbox)
        self._registrar = Registrar(pool, release, lambda: status.describe(pool, release, self._state))
        self._burst = Burst(self._registrar.store, release.queues) if pool.burst else None
        self._shutdown: Shutdown | None = None
        self._interrupts = 0
        self._failure = 0
        self._reported = ""

    def run(self) -> int:
        pool, readable = self._pool, [fd for worker in self._pool.alive for fd in worker.fds]
        while (exit_status := self._turn(readable)) is None:
            busy = pool.stopping or any(worker.journal.words[BUSY] for worker in pool.alive)
            fds = [self._inbox.fd, pool.control_fd, *(worker.line_fd for worker in pool.alive)]
            readable = sleep(fds, _IDLE_TURN if logs.flush() and not busy else _BUSY_TURN)
        for pid in [*pool.helpers.values(), *([self.reloader.probe.pid] if self.reloader.probe else [])]:
            children.kill(pid)
            os.waitpid(pid, 0)
        if not pool.workers:
            self._registrar.depart()
        log.info("pool stopped")
        return self._failure or exit_status

    def handle(self, number: Signals) -> None:
        pool = self._pool
        self._interrupts += number is Signals.SIGINT
        match number:
            case Signals.SIGTERM | Signals.SIGINT | Signals.SIGQUIT:
                self._stop(number.name, hurry=number is Signals.SIGQUIT or self._interrupts > 1)
            case Signals.SIGHUP:
                self.reloader.wanted = True
            case Signals.SIGTTIN | Signals.SIGTTOU if not pool.stopping:
                pool.target = max(1, min(_MOST_WORKERS, pool.target + (1 if number is Signals.SIGTTIN else -1)))
                log.info("resizing", workers=pool.target)
            case Signals.SIGTSTP | Signals.SIGCONT if pool.paused != (number is Signals.SIGTSTP):
                pool.paused = not pool.paused
                self._crew.give_orders()
                log.info("paused: taking no jobs" if pool.paused else "resumed")
            case Signals.SIGUSR1:
                for worker in pool.alive:
                    jobs = [job._asdict() for job in status.describe_worker(worker).jobs]
                    log.info("worker state", pid=worker.pid, slot=worker.slot, state=worker.state, jobs=jobs)
                    children.send(worker.pid, Signals.SIGUSR1)

    @property
    def _state(self) -> str:
        if self._pool.stopping:
            return "stopping"
        if self.reloader.busy:
            return "reloading"
        return "starting" if not self._pool.started else "paused" if self._pool.paused else "running"

    def _turn(self, readable: list[int]) -> int | None:
        pool, crew = self._pool, self._crew
        for number in self._inbox.take():
            self.handle(number)
        crew.listen(readable)
        self.reloader.accept(readable)
        self._reap()
        now = time.monotonic()
        for worker in pool.alive:
            watch.watch(pool, worker, now, self._settings.shutdown_timeout)
            stalls.look(pool, worker, now, self._settings.lease_timeout)
        crew.give_orders()
        try:
            self._registrar.attend(now)
        except SettingsError as error:
            self._fail(os.EX_CONFIG, str(error))

        now = time.monotonic()
        if not pool.stopping:
            crew.reconcile(now)
            self._mind_start_and_burst(now)
        crew.give_orders()
        self._report(now)
        self.helpers.reconcile(now, self._registrar.retention)
        self.reloader.turn(now, crew, self._registrar.server)
        return self._shutdown.turn(now) if self._shutdown else None

    def _reap(self) -> None:
        for pid, exit_code in children.reap():
            if worker := next((worker for worker in self._pool.alive if worker.pid == pid), None):
                self._crew.bury(worker, exit_code)
            elif self.reloader.probe and self.reloader.probe.pid == pid:
                self.reloader.probe_ended(exit_code)
            else:
                self.helpers.bury(pid, exit_code)

    def _mind_start_and_burst(self, now: float) -> None:
        if not self._pool.started and self._crew.complete:
            self._pool.started = True
            log.info("pool ready", pool=self._pool.id, workers=self._pool.target, queues=self._release.queues)
            self._notifier.ready()
        if self._burst and self._crew.start_failures >= _BURST_START_FAILURES * self._pool.target:
            self._fail(1, "The workers can't start.")
        elif self._burst and self._pool.started and self._registrar.redis_up and self._burst.is_done(now):
            self._stop("the end of the burst")

    def _report(self, now: float) -> None:
        redis_up, state = self._registrar.redis_up, self._state
        if state != self._reported:  # so that `rerail status` agrees with a start or reload that has just returned
            self._reported = state
            self._registrar.announce_soon()
        status.write(self._pool, state, now, redis_up)
        states = Counter(worker.state for worker in self._pool.alive)
        workers = ", ".join(f"{states[name]} {name}" for name in status.WORKER_STATES if states[name]) or "none"
        self._notifier.status(f"{state}{'' if redis_up else ', waiting for Redis'}; workers: {workers}")
        self._notifier.turn()

    def _fail(self, exit_status: int, why: str) -> None:
        if not self._failure:
            self._failure = exit_status
            log.error("can't go on", error=why)
            self._stop("an error")

    def _stop(self, cause: str, *, hurry: bool = False) -> None:
        if self._shutdown is None:
            drain = self._settings.shutdown_timeout
            self._pool.stopping = True
            self._shutdown = Shutdown(self._pool, self._registrar, drain)
            self._crew.give_orders()
            self.helpers.dismiss("scheduler")
            self._notifier.stopping(drain + watch.GRACE)
            log.info("stopping", cause=cause, drain=0 if hurry else drain)
        if hurry:
            self._shutdown.hurry()
