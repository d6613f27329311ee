"""A connection for commands that wait, such as BLPOP and SUBSCRIBE, made for a caller's own select loop."""

from typing import Any

from rerail.errors import RedisUnavailable, RerailError
from rerail.store.calls import Word
from rerail.store.connection import Pool, pack
from rerail.store.delivery import Delivery
from rerail.store.topology import Topology


class Channel:
    """After any error the channel is closed, and the caller opens a new one."""

    def __init__(self, key: bytes, topology: Topology, pool: Pool, delivery: Delivery) -> None:
        if topology.in_doubt(key):
            topology.refresh()
        self._key = key
        self._topology = topology
        self._delivery = delivery
        self._node = topology.primary(key)
        try:
            self._connection = pool.open(self._node)
        except OSError as error:
            raise delivery.report(self._node, error) from None
        self._timeout = pool.timeout
        self._fileno = self._connection.socket.fileno()

    def fileno(self) -> int:
        return self._fileno

    def send(self, *words: Word) -> None:
        try:
            if self._topology.primary(self._key) != self._node:
                raise RedisUnavailable(f"Redis at {self._node} is no longer the primary.")
            self._connection.socket.settimeout(self._timeout)
            self._connection.send(pack(words))
        except (OSError, RedisUnavailable) as error:
            raise self._broken(error) from None

    def replies(self) -> list[Any]:
        """Every whole reply that has arrived. Never blocks."""
        replies: list[Any] = []
        try:
            self._connection.socket.setblocking(False)
            self._connection.arrived(replies)
        except OSError as error:
            # A socket that has ended stays readable, so the caller comes back for the error.
            if not replies:
                raise self._broken(error) from None
        for reply in replies:
            if isinstance(reply, Exception):
                raise self._broken(reply)
        return replies

    def close(self) -> None:
        self._connection.close()

    def _broken(self, failure: Exception) -> RerailError:
        self.close()
        return RedisUnavailable(str(self._delivery.report(self._node, failure)))
