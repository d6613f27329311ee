"""Tells systemd how the pool is doing (sd_notify). Does nothing outside a `Type=notify` unit."""

import os
import socket
import time

STOP_MARGIN = 10
"""Seconds on top of the drain, for handing back what is left."""


class Notifier:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        watched = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        self._ping_every = int(os.environ.get("WATCHDOG_USEC") or 0) / 4e6 if watched else 0
        self._next_ping = 0.0
        self._status = ""
        self._unsent: dict[str, str] = {}

    def ready(self) -> None:
        self._send("state", "READY=1")

    def reloading(self) -> None:
        self._send("state", f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self, seconds: float) -> None:
        """The drain may take this long, whatever the unit's own stop time-out."""
        self._send("state", f"STOPPING=1\nEXTEND_TIMEOUT_USEC={round((seconds + STOP_MARGIN) * 1e6)}")

    def status(self, text: str) -> None:
        if text != self._status:
            self._status = text
            # A line break would start another assignment, and systemd ignores a message over 4 KB.
            self._send("status", "STATUS=" + "".join(c if c.isprintable() else " " for c in text[:500]))

    def turn(self) -> None:
        """Called on each turn of the supervisor's loop, so the watchdog bites when that loop stands still."""
        if self._ping_every and (now := time.monotonic()) >= self._next_ping:
            self._next_ping = now + self._ping_every
            self._send("watchdog", "WATCHDOG=1")
        elif self._unsent:
            self._flush()

    def _send(self, topic: str, message: str) -> None:
        if self._address:
            self._unsent[topic] = message
            self._flush()

    def _flush(self) -> None:
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as connection:
                connection.sendto("\n".join(self._unsent.values()).encode(), self._address)
        except OSError:
            return  # systemd is busy or restarting. The next turn tries again.
        self._unsent.clear()


def hide_from_child() -> None:
    """Called after a fork, so that a job, or a program that it starts, doesn't speak for the pool."""
    for name in ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"):
        os.environ.pop(name, None)
