"""Async I/O. The calls of one event loop to one primary share a connection, and travel on it in batches.

Whatever could block (name look-ups, TLS set-up, logging in, discovery) runs the sync code in a short-lived thread.
"""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any
from weakref import WeakValueDictionary

from rerail.store.batch import Batch, Parcel, fail
from rerail.store.connection import WOULD_BLOCK, WRITE_SIZE, Connection, Pool
from rerail.store.topology import Topology
from rerail.store.url import Node

BATCH_CALLS = 500

Loop = asyncio.AbstractEventLoop
Order = tuple[list[Parcel], asyncio.Future[None]]

# Only its loop's callbacks keep a pipeline alive, so closing the loop frees the pipeline and closes its socket.
_pipelines: WeakValueDictionary[tuple[Loop, Pool, Node, bool], "Pipeline"] = WeakValueDictionary()
_refreshes: WeakValueDictionary[tuple[Loop, Topology], asyncio.Future[Any]] = WeakValueDictionary()
os.register_at_fork(after_in_child=_pipelines.clear)
os.register_at_fork(after_in_child=_refreshes.clear)


def submit(pool: Pool, node: Node, parcels: list[Parcel]) -> asyncio.Future[None]:
    """The future is done when the parcels have their outcomes."""
    loop = asyncio.get_running_loop()
    # Calls that wait for a replica have a pipeline of their own, so that they hold up no others.
    key = loop, pool, node, parcels[0].durable
    pipeline = _pipelines.get(key)
    if pipeline is None:
        pipeline = _pipelines[key] = Pipeline(loop, pool, node)
    return pipeline.submit(parcels)


async def refresh(topology: Topology) -> None:
    """All the callers on a loop share one refresh."""
    loop = asyncio.get_running_loop()
    running = _refreshes.get((loop, topology))
    if running is None or running.done():
        running = _refreshes[loop, topology] = loop.create_future()
        _in_thread(loop, topology.refresh, running.set_result)
    if bug := await asyncio.shield(running):
        raise bug


def _in_thread(loop: Loop, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
    """Not in the loop's executor, which the app may have filled. `then` gets the result or the exception."""

    def run() -> None:
        try:
            result = work()
        except Exception as error:
            result = error
        with suppress(RuntimeError):  # The loop has closed meanwhile.
            loop.call_soon_threadsafe(then, result)

    threading.Thread(target=run, name="rerail-connect", daemon=True).start()


class Pipeline:
    """One batch is in flight while the next one gathers. No task runs it, so a caller's cancellation can't hurt it."""

    def __init__(self, loop: Loop, pool: Pool, node: Node) -> None:
        self._loop = loop
        self._pool = pool
        self._node = node
        self._connection: Connection | None = None
        self._connecting = self._watching = self._writing = False
        self._waiting: deque[Order] = deque()
        self._flying: list[Order] = []
        self._batch: Batch | None = None
        self._unsent = memoryview(b"")
        self._replies: list[Any] = []
        self._active_at = 0.0

    def submit(self, parcels: list[Parcel]) -> asyncio.Future[None]:
        done = self._loop.create_future()
        self._waiting.append((parcels, done))
        if self._connection is None:
            self._connect()
        elif self._batch is None:
            self._launch(self._connection)
        return done

    def _connect(self) -> None:
        if self._connecting:
            return
        if connection := self._pool.take(self._node):
            return self._connected(connection)
        _in_thread(self._loop, lambda: self._pool.open(self._node), self._connected)
        self._connecting = True

    def _connected(self, connection: Connection | Exception) -> None:
        self._connecting = False
        if isinstance(connection, Exception):
            return self._fail(connection)
        self._connection = connection
        connection.socket.setblocking(False)
        self._loop.add_reader(connection.socket.fileno(), self._read, connection)
        self._launch(connection)
        if not self._watching:
            self._watch()

    def _launch(self, connection: Connection) -> None:
        self._active_at = monotonic()
        parcels: list[Parcel] = []
        size = 0
        while self._waiting and len(parcels) < BATCH_CALLS and size < WRITE_SIZE:
            order = self._waiting.popleft()
            if not order[1].cancelled():
                self._flying.append(order)
                parcels += order[0]
                size += len(order[0][0].data)
        if parcels:
            self._batch = Batch(self._node, parcels, self._pool.timeout)
            self._unsent = memoryview(self._batch.data)
            self._write(connection)

    def _write(self, connection: Connection) -> None:
        try:
            self._unsent = self._unsent[connection.socket.send(self._unsent[:WRITE_SIZE]) :]
        except WOULD_BLOCK:
            pass
        except OSError as error:
            return self._break(connection, error)
        self._active_at = monotonic()
        if self._unsent and not self._writing:
            self._loop.add_writer(connection.socket.fileno(), self._write, connection)
        elif self._writing and not self._unsent:
            self._loop.remove_writer(connection.socket.fileno())
        self._writing = bool(self._unsent)

    def _read(self, connection: Connection, *, readable: bool = True) -> None:
        batch = self._batch
        try:
            connection.arrived(self._replies, batch.count if batch else 1)
            if self._replies and not batch:
                raise ConnectionError("it sent a reply that nobody asked for")
        except OSError as error:
            return self._break(connection, error)
        if readable:
            self._active_at = monotonic()
        if batch and len(self._replies) == batch.count:
            batch.answered(self._replies)
            connection.used = True
            self._land()
            self._launch(connection)

    def _land(self) -> None:
        for _, done in self._flying:
            if not done.cancelled():
                done.set_result(None)
        self._flying, self._replies, self._batch = [], [], None

    def _watch(self) -> None:
        """Fail a batch that has stalled, and give an idle connection back. One timer serves every call."""
        self._watching = False
        if self._connection and self._time_left() <= 0:
            self._read(self._connection, readable=False)  # It may be the loop that stalled, and not Redis.
        if (connection := self._connection) is None:
            return
        if self._time_left() > 0:
            self._watching = True
            self._loop.call_later(self._time_left(), self._watch)
        elif self._batch:
            self._break(connection, TimeoutError())
        else:
            self._let_go(connection)
            connection.socket.settimeout(self._pool.timeout)
            self._pool.give_back(self._node, connection)

    def _time_left(self) -> float:
        return self._active_at + self._pool.timeout - monotonic()

    def _let_go(self, connection: Connection) -> None:
        self._loop.remove_reader(connection.socket.fileno())
        self._loop.remove_writer(connection.socket.fileno())
        self._connection, self._writing, self._unsent = None, False, memoryview(b"")

    def _break(self, connection: Connection, error: OSError) -> None:
        self._let_go(connection)
        self._fail(connection.blame(error))

    def _fail(self, failure: Exception) -> None:
        self._flying += self._waiting
        self._waiting.clear()
        for parcels, _ in self._flying:
            fail(parcels, failure)
        self._land()
