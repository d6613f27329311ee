"""The line between a worker and its supervisor. Neither ever waits on it.

To the worker: ["look"] at the order in the journal; ["stop", uid, time of the lease, outcome].
To the supervisor: ["ready"]; ["failed", why]; ["leaving", reason].
"""

import signal
import socket
from contextlib import suppress
from typing import Any

from msgpack import packb, unpackb

STOP_SIGNAL = signal.SIGUSR2
"""Follows a stop, to reach a worker whose main thread is in a task."""
_LONGEST = 1 << 16


class Line:
    def __init__(self, fd: int) -> None:
        self.fd = fd
        self._socket = socket.socket(fileno=fd)
        self._socket.setblocking(False)

    def send(self, *message: object) -> bool:
        try:
            self._socket.send(packb(message, unicode_errors="backslashreplace"), socket.MSG_NOSIGNAL)
        except OSError:
            return False
        return True

    def receive(self) -> list[list[Any]]:
        messages = []
        with suppress(OSError):
            while data := self._socket.recv(_LONGEST):
                messages.append(unpackb(data))
        return messages

    def close(self) -> None:
        self._socket.close()


def create() -> tuple[int, int]:
    """Datagrams, so that a message arrives whole or not at all."""
    one, other = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    return one.detach(), other.detach()
