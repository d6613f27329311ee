"""The exporter process: serves /metrics, /livez and /healthz, so that no client can hold up the supervisor."""

import os
import signal
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

import psutil
from prometheus_client import CONTENT_TYPE_LATEST

from rerail import logs
from rerail.errors import RerailError
from rerail.logs import log
from rerail.processes import sleep
from rerail.settings import Settings
from rerail.store.store import Store

from . import metrics
from .readings import Readings
from .status import PoolStatus

STUCK_AFTER = 15.0
"""Seconds without a turn of the supervisor's loop before /livez fails."""
READ_EVERY = 10.0
"""Redis is also read between scrapes, so that there are recent values to serve when it goes down."""
_TIME_TO_FINISH = 1.5


def not_live(status: PoolStatus, now: float) -> str | None:
    silent = now - status.turned_at
    return f"The supervisor's loop hasn't turned for {silent:.0f} s." if silent > STUCK_AFTER else None


def not_healthy(status: PoolStatus, now: float) -> str | None:
    if problem := not_live(status, now):
        return problem
    if not status.redis_up:
        return "Redis doesn't answer."
    if status.state == "stopping":
        return "The pool is stopping."
    return None if any(worker.state != "starting" for worker in status.workers) else "No worker is up."


class Exporter:
    def __init__(self, settings: Settings, read_status: Callable[[], PoolStatus]) -> None:
        self._store = Store.connect(settings, timeout=1, patience=0)
        self._read_status = read_status
        self._readings = Readings()
        self._reading = threading.Lock()

    def answer(self, path: str) -> tuple[int, bytes]:
        if path == "/metrics":
            with self._reading:
                status = self._refresh()
                return 200, metrics.render(status, self._readings, _memory(status))
        if check := {"/livez": not_live, "/healthz": not_healthy}.get(path):
            problem = check(self._read_status(), time.monotonic())
            return 503 if problem else 200, f"{problem or 'ok'}\n".encode()
        return 404, b"Try /metrics, /livez or /healthz.\n"

    def keep_reading(self) -> None:
        while True:
            with self._reading:
                self._refresh()
            time.sleep(READ_EVERY if self._readings.counters else 0.5)

    def _refresh(self) -> PoolStatus:
        status = self._read_status()
        self._readings.forget_gauges()
        # A Cluster that has lost one primary can still answer for the other queues.
        if status.redis_up or self._store.link.clustered:
            queues = {*status.queues, *(queue for queue, _ in status.tasks)}
            with suppress(RerailError):  # rerail_redis_up shows it, and the supervisor logs the outage.
                self._store.link.run(self._readings.refresh(self._store, status.id, queues))
        return status


def _memory(status: PoolStatus) -> Counter[int]:
    """By slot, which a retiring worker shares with its successor."""
    sizes: Counter[int] = Counter()
    for worker in status.workers:
        with suppress(psutil.Error):
            sizes[worker.slot] += psutil.Process(worker.pid).memory_info().rss
    return sizes


def serve(listener: socket.socket, settings: Settings, read_status: Callable[[], PoolStatus]) -> None:
    """Runs until TERM."""
    exporter = Exporter(settings, read_status)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            code, body = exporter.answer(self.path.partition("?")[0])
            self.send_response(code)
            self.send_header("Content-Type", CONTENT_TYPE_LATEST)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_: object) -> None:
            """Requests aren't logged."""

    def talk(connection: socket.socket, peer: tuple[str, int]) -> None:
        try:
            with connection, suppress(OSError):
                Handler(connection, peer, None)  # type: ignore[arg-type]
        except Exception:
            log.exception("the exporter couldn't answer a request")

    threading.Thread(target=exporter.keep_reading, daemon=True).start()
    _accept_until_stopped(listener, talk)


def _accept_until_stopped(listener: socket.socket, talk: Callable[[socket.socket, tuple[str, int]], None]) -> None:
    """Finishes the requests under way, so that a reload fails no scrape. Later ones wait for the next exporter."""
    stop_fd, stop = os.pipe()
    signal.signal(signal.SIGTERM, lambda *_: os.write(stop, b"!"))
    listener.setblocking(False)
    talks: list[threading.Thread] = []
    while stop_fd not in (readable := sleep([stop_fd, listener.fileno()], 1)):
        logs.flush()
        try:
            if readable:
                thread = threading.Thread(target=talk, args=listener.accept(), daemon=True)
                thread.start()
                talks = [*filter(threading.Thread.is_alive, talks), thread]
        except (OSError, RuntimeError):  # Out of descriptors or threads, until idle connections time out.
            time.sleep(0.1)
    give_up = time.monotonic() + _TIME_TO_FINISH
    for thread in talks:
        thread.join(give_up - time.monotonic())
