"""A reload: try the release on disk in a fresh interpreter, then become it, keeping pid, children and sockets."""

import os
import time
from dataclasses import asdict, replace

from msgpack import unpackb

from rerail import logs
from rerail.errors import SettingsError
from rerail.logs import log
from rerail.memory_file import memory_file
from rerail.store.server import Server
from rerail.store.url import parse_url

from . import children, control, helpers, signals
from .crew import Crew
from .release import Probe, Release, become, take_file, write_file
from .state import MOST_PER_SLOT, Pool, Worker
from .systemd import Notifier

HANDOVER_VARIABLE = "_RERAIL_HANDOVER"
TIME_TO_START = 75.0


class Reloader:
    def __init__(self, pool: Pool, release: Release, notifier: Notifier, inbox: signals.Inbox) -> None:
        self._pool, self._release, self._notifier, self._inbox = pool, release, notifier, inbox
        self.wanted = False
        self.probe: Probe | None = None
        self._next_clients: list[int] = []
        self._checked: Release | None = None
        # In any generation but the first, this process is the second half of a reload.
        self._deadline = time.monotonic() + TIME_TO_START if pool.generation > 1 else None

    @property
    def busy(self) -> bool:
        return self._deadline is not None

    def accept(self, readable: list[int]) -> None:
        if self._pool.control_fd in readable:
            self._next_clients += control.accept(self._pool.control_fd)

    def probe_ended(self, exit_code: int) -> None:
        probe, self.probe = self.probe, None
        try:
            self._checked = probe.result(exit_code) if probe else None
        except SettingsError as error:
            self._finish(str(error))

    def turn(self, now: float, crew: Crew, server: Server | None) -> None:
        if self._pool.stopping:
            self._pool.reload_clients += self._next_clients
            self._next_clients = []
            self._finish("The pool is stopping.")
        elif self._deadline is None:
            if (self.wanted or self._next_clients) and not self.probe:
                self._begin(now)
        elif now > self._deadline:
            self._finish(f"The new workers weren't running after {TIME_TO_START:g}s.")
        elif self._checked:
            self._take_over(replace(self._checked, server=self._checked.server or server))
        elif not self.probe and (crew.complete or crew.start_failures):
            self._finish(None if crew.complete else crew.last_failure)

    def _begin(self, now: float) -> None:
        pool = self._pool
        pool.reload_clients, self._next_clients, self.wanted = self._next_clients, [], False
        self._deadline, self._checked = now + TIME_TO_START, None
        log.info("reloading")
        if pool.started:
            self._notifier.reloading()
        retiring = sum(worker.retiring for worker in pool.alive)
        if retiring > (MOST_PER_SLOT - 2) * pool.target:
            self._finish(f"{retiring} earlier workers are still in their last jobs. Try again when they are done.")
            return
        try:
            self.probe = Probe(self._release.settings, pool.command, pool.start_directory)
        except OSError as error:
            self._finish(str(error))

    def _finish(self, failure: str | None) -> None:
        if self.probe:
            children.kill(self.probe.pid)
        if self.busy and not self._pool.stopping:
            if failure is None:
                log.info("reloaded")
            else:
                log.error("reload failed, the old workers carry on", traceback=failure)
            if self._pool.started:
                self._notifier.ready()
        while self._pool.reload_clients:
            control.answer(self._pool.reload_clients.pop(), failure)
        self._deadline = self._checked = None

    def _take_over(self, release: Release) -> None:
        old, new, pool = self._release.settings, release.settings, self._pool
        try:
            if new.namespace != old.namespace or str(parse_url(new.redis_url)) != str(parse_url(old.redis_url)):
                raise SettingsError("redis_url or namespace has changed, which takes a restart.")
            metrics_fd = pool.metrics_fd if new.metrics == old.metrics else helpers.listen(new.metrics)
        except SettingsError as error:
            self._finish(str(error))
            return
        target = pool.target if new.workers == old.workers else new.workers
        self._exec(replace(pool, target=target, generation=pool.generation + 1, metrics_fd=metrics_fd), release)

    def _exec(self, pool: Pool, release: Release) -> None:
        logs.flush(0.2)
        signals.hold()
        unread = self._inbox.take()
        fd = memory_file("rerail-handover")
        write_file(fd, [asdict(pool), release.to_plain(), bytes(unread), self.wanted, self._next_clients])
        fds = [fd, *pool.fds, *self._next_clients]
        try:
            _set_inheritable(fds, True)
            os.chdir(pool.start_directory)
            become(release.command, {HANDOVER_VARIABLE: str(fd)})
        except OSError as error:
            _set_inheritable(fds, False)
            os.close(fd)
            for number in unread:
                os.kill(os.getpid(), number)
            signals.release()
            self._finish(f"{release.command[0]} can't be run: {error}")

    def inherit(self, wanted: bool, clients: list[int]) -> None:
        """The next reload, which was asked for while this one was under way."""
        self.wanted, self._next_clients = wanted, clients


def read_handover() -> tuple[Pool, Release, bytes, bool, list[int]]:
    plain, release, unread, wanted, clients = unpackb(take_file(int(os.environ.pop(HANDOVER_VARIABLE))))
    pool = Pool(**plain | {"workers": [Worker(**worker) for worker in plain["workers"]]})
    _set_inheritable([*pool.fds, *clients], False)
    return pool, Release.from_plain(release), unread, wanted, clients


def _set_inheritable(fds: list[int], inheritable: bool) -> None:
    for fd in fds:
        os.set_inheritable(fd, inheritable)
