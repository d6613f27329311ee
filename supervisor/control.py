"""How `rerail reload` asks for a reload and hears how it went. To connect is to ask, just as HUP does."""

import os
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import suppress

from rerail.errors import RerailError

_DONE, _FAILED = b"+", b"-"
_STILL_STARTING = 3.0


def _address(pid: int) -> str:
    """Abstract, so it needs no directory. Containers that share a network may each have this pid."""
    return f"\0rerail/{os.stat('/proc/self/ns/pid').st_ino}/{pid}"


def _peer(connection: socket.socket) -> tuple[int, int]:
    pid, uid, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pid, uid


def listen() -> int:
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    listener.bind(_address(os.getpid()))
    listener.listen()
    return listener.detach()


def accept(fd: int) -> Iterator[int]:
    """The new connections of those who could also have sent the signal."""
    with socket.fromfd(fd, socket.AF_UNIX, socket.SOCK_STREAM) as listener, suppress(OSError):
        for _ in range(100):
            connection = listener.accept()[0]
            if _peer(connection)[1] in (0, os.getuid()):
                yield connection.detach()
            else:
                answer(connection.detach(), "Only root and the pool's own user may reload it.")


def answer(fd: int, failure: str | None) -> None:
    with socket.socket(fileno=fd) as connection, suppress(OSError):
        message = _DONE if failure is None else _FAILED + failure.encode(errors="backslashreplace")
        connection.send(message, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)


def request_reload(pid: int, timeout: float) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM) as connection:
        connection.settimeout(timeout)
        _connect(connection, pid)
        try:
            reply = connection.makefile("rb").read()
        except TimeoutError:
            raise RerailError(f"Pool {pid} hasn't finished its reload after {timeout:g}s. See its log.") from None
        except ConnectionError:
            reply = b""
    if not reply:
        raise RerailError(f"Pool {pid} exited before it had reloaded.")
    if reply != _DONE:
        raise RerailError(
            f"Pool {pid} didn't reload, and its old workers carry on. {reply[1:].decode(errors='replace')}"
        )


def _connect(connection: socket.socket, pid: int) -> None:
    give_up = time.monotonic() + _STILL_STARTING
    while connection.connect_ex(_address(pid)):
        if not os.path.exists(f"/proc/{pid}"):
            raise RerailError(f"There is no process {pid}.")
        if time.monotonic() > give_up:
            raise RerailError(f"Process {pid} isn't a Rerail supervisor, or is in another container.")
        time.sleep(0.05)
    if _peer(connection)[0] != pid:
        raise RerailError(f"Another process answers in place of {pid}.")
