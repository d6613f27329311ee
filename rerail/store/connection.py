"""Sockets to Redis: redis-py opens them and logs in, and hiredis reads the replies.

Trouble on the wire is an `OSError` here. What to do about it is decided in delivery.py.
"""

import os
import socket
import ssl
from collections import defaultdict
from typing import Any
from weakref import WeakSet

import hiredis
import redis
from redis.connection import PythonRespSerializer

from rerail.errors import RedisRefused
from rerail.store.calls import Word
from rerail.store.url import Login, Node

READ_SIZE = 65536
WRITE_SIZE = 262144
KEEPALIVE = {socket.TCP_KEEPIDLE: 15, socket.TCP_KEEPINTVL: 5, socket.TCP_KEEPCNT: 3}
WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)

pack: Any = hiredis.pack_command
_python_packer: Any = PythonRespSerializer(READ_SIZE, encode=bytes)


def pack_bulky(command: tuple[Word, ...]) -> bytes:
    """Copies a large word once, where hiredis copies it several times. Every word must be bytes."""
    return b"".join(_python_packer.pack(*command))


class Stale(ConnectionError):
    """A connection from the pool turned out closed, which says nothing about the server as it is now."""


class Connection:
    """Belongs to one caller at a time, and goes back to its pool only when every reply has been read.

    So one that an exception interrupts is dropped, and nobody reads a reply that was meant for somebody else.
    """

    __slots__ = ("reader", "socket", "used")

    def __init__(self, opened: socket.socket) -> None:
        self.socket = opened
        self.reader = hiredis.Reader()
        self.used = False

    def send(self, data: bytes) -> None:
        if len(data) <= WRITE_SIZE:
            return self.socket.sendall(data)
        # In pieces, so that the time-out bounds a stall and not the whole transfer.
        for start in range(0, len(data), WRITE_SIZE):
            self.socket.sendall(memoryview(data)[start : start + WRITE_SIZE])

    def receive(self) -> Any:
        """Wait for the next reply."""
        reader = self.reader
        try:
            while (reply := reader.gets()) is False:
                if not (data := self.socket.recv(READ_SIZE)):
                    raise ConnectionResetError("the connection was closed")
                reader.feed(data)
        except hiredis.ProtocolError:
            raise ConnectionError("the answer isn't in Redis's protocol") from None
        return reply

    def arrived(self, replies: list[Any], wanted: float = float("inf")) -> None:
        """Add the whole replies that a non-blocking socket has, until the list holds `wanted`."""
        try:
            while len(replies) < wanted:
                replies.append(self.receive())
        except WOULD_BLOCK:
            pass

    def blame(self, error: OSError) -> OSError:
        """Close the connection, and say what its error amounts to."""
        self.close()
        return Stale(*error.args) if self.used and not isinstance(error, TimeoutError) else error

    def close(self) -> None:
        # No shutdown(): after a fork, the parent is still using the socket.
        self.socket.close()

    __del__ = close


class Pool:
    """Idle connections by node. It takes no lock, which a fork or a signal handler could find held."""

    def __init__(self, login: Login, db: int, tls: dict[str, str | bool] | None, timeout: float) -> None:
        self.login = login
        self.timeout = timeout
        self.idle: defaultdict[Node, list[Connection]] = defaultdict(list)
        self._db = db
        self._tls = tls
        _pools.add(self)

    def take(self, node: Node) -> Connection | None:
        try:
            return self.idle[node].pop()
        except IndexError:
            return None

    def give_back(self, node: Node, connection: Connection) -> None:
        connection.used = True
        self.idle[node].append(connection)

    def drop(self, node: Node) -> None:
        self.idle[node].clear()

    def close(self) -> None:
        for node in list(self.idle):
            self.drop(node)

    def open(self, node: Node, timeout: float | None = None) -> Connection:
        dialer = self._dialer(node, timeout or self.timeout)
        try:
            dialer.connect()
        except (redis.RedisError, UnicodeError) as error:
            failure = self._explain(node, error)
        else:
            opened, dialer._sock = dialer._sock, None
            return Connection(opened)
        raise failure

    def ask(self, node: Node, *commands: tuple[Word, ...]) -> list[Any]:
        """Put questions to one node. An error reply is returned, not raised."""
        connection = self.take(node) or self.open(node)
        try:
            connection.send(b"".join(map(pack, commands)))
            replies = [connection.receive() for _ in commands]
        except OSError as error:
            self.drop(node)
            if isinstance(connection.blame(error), Stale):
                return self.ask(node, *commands)
            raise
        self.give_back(node, connection)
        return replies

    def _dialer(self, node: Node, timeout: float) -> Any:
        options: dict[str, Any] = {"db": self._db, "socket_timeout": timeout, "lib_name": None, "lib_version": None}
        if self.login != Login():
            options |= {"username": self.login.username, "password": self.login.password or ""}
        kind: Any = redis.UnixDomainSocketConnection
        if not node.port:
            return kind(node.host, socket_connect_timeout=timeout, **options)
        options |= {"host": node.host, "port": node.port}
        options |= {"socket_keepalive": True, "socket_keepalive_options": KEEPALIVE}
        kind = redis.Connection if self._tls is None else redis.SSLConnection
        return kind(**options, **self._tls or {})

    def _explain(self, node: Node, error: Exception) -> OSError | RedisRefused:
        cause = error.__context__
        if isinstance(error, redis.TimeoutError):
            return TimeoutError()
        if self._tls is not None and isinstance(cause, FileNotFoundError | IsADirectoryError | PermissionError):
            return RedisRefused(f"A file in the Redis URL's ssl_ options can't be read: {cause.strerror}.")
        if isinstance(cause, OSError):
            return cause
        text = without_arguments(str(error))
        refused = isinstance(error, redis.AuthenticationError | redis.ResponseError) and not text.startswith("BUSY")
        if not refused:
            return ConnectionError(text.rstrip("."))
        return RedisRefused(
            f"Redis at {node} refused the connection: {text.rstrip('.')}. Check the user name, password and database."
        )


def without_arguments(text: str) -> str:
    """Redis quotes the arguments of a command that it doesn't know, and they may be a password or a payload."""
    return text.partition(", with args beginning with")[0]


_pools: WeakSet[Pool] = WeakSet()


def _leave_connections_to_parent() -> None:
    for pool in _pools:
        pool.close()


os.register_at_fork(after_in_child=_leave_connections_to_parent)
