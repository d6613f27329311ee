"""The supervisor's two other children: the scheduler and the exporter."""

import signal
import socket
import time
from collections import defaultdict
from collections.abc import Callable

from rerail.errors import SettingsError
from rerail.logs import log
from rerail.parsers import format_address
from rerail.scheduler.main import schedule
from rerail.store.policies import Retention

from . import children, status
from .children import Backoff
from .release import Release
from .state import Pool


def listen(address: tuple[str, int] | None) -> int | None:
    """The supervisor holds the metrics socket, so it stays open through the exporter's restarts and reloads."""
    if address is None:
        return None
    host = address[0]
    try:
        listener = socket.create_server(address, family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SettingsError(
            f"metrics: can't listen on {format_address(address)} ({error.strerror or error}). "
            "Give each pool on a host its own port, or set metrics to off."
        ) from None
    log.info("serving metrics", address=format_address((host, listener.getsockname()[1])))
    return listener.detach()


class Helpers:
    def __init__(self, pool: Pool, release: Release) -> None:
        self._pool, self._release = pool, release
        self._backoffs: defaultdict[str, Backoff] = defaultdict(Backoff)
        self._born: dict[str, float] = {}

    def reconcile(self, now: float, retention: Retention | None) -> None:
        """`retention` is None until Redis has been found fit."""
        pool, settings = self._pool, self._release.settings
        if pool.metrics_fd is not None:
            self._keep("exporter", now, self._export, [pool.metrics_fd, pool.status_fd])
        if retention and not pool.stopping:
            self._keep("scheduler", now, lambda: schedule(settings, pool.id, self._release.queues, retention), [])

    def dismiss(self, role: str) -> None:
        """Ask it to exit. It is reaped like any other child."""
        if role in self._pool.helpers:
            children.send(self._pool.helpers[role], signal.SIGTERM)

    def bury(self, pid: int, exit_code: int) -> None:
        now = time.monotonic()
        for role in [role for role, helper in self._pool.helpers.items() if helper == pid]:
            del self._pool.helpers[role]
            if exit_code not in (0, -signal.SIGTERM):
                log.error(f"{role} died", pid=pid, error=f"it {children.describe_exit(exit_code)}")
                self._backoffs[role].died(now, now - self._born.get(role, 0.0))

    def _keep(self, role: str, now: float, main: Callable[[], int], fds: list[int]) -> None:
        if role in self._pool.helpers or now < self._backoffs[role].until:
            return
        try:
            self._pool.helpers[role] = children.fork(role, main, self._release.settings, fds, patient=False)
            self._born[role] = now
        except OSError as error:
            log.error(f"can't start the {role}", error=str(error))
            self._backoffs[role].died(now, 0)

    def _export(self) -> int:
        from .exporter import serve

        pool, release = self._pool, self._release
        assert pool.metrics_fd is not None
        serve(socket.socket(fileno=pool.metrics_fd), release.settings, lambda: status.read(pool.status_fd, release))
        return 0
