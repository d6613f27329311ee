"""Signals as a queue. Handlers do nothing: the supervisor's loop reads what has arrived from a pipe."""

import os
import signal
from contextlib import suppress

ALL = frozenset(
    signal.Signals[f"SIG{name}"]
    for name in ("TERM", "INT", "QUIT", "HUP", "TTIN", "TTOU", "TSTP", "CONT", "USR1", "USR2", "CHLD")
)


def hold() -> None:
    """Keep them pending, over start-up, a fork or an exec."""
    signal.pthread_sigmask(signal.SIG_BLOCK, ALL)


def release() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, ALL)


def catch() -> None:
    for number in ALL:
        signal.signal(number, _nothing)
    release()


class Inbox:
    def __init__(self, unread: bytes = b"") -> None:
        self.fd, write = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        os.write(write, unread)
        signal.set_wakeup_fd(write, warn_on_full_buffer=False)
        catch()

    def take(self) -> list[signal.Signals]:
        with suppress(BlockingIOError):
            return [signal.Signals(number) for number in os.read(self.fd, 65536) if number in ALL]
        return []


def settle_in_child() -> None:
    """A child shrugs off what is meant for the supervisor, since systemd or pkill may send it to every process.

    It catches them rather than ignoring them, because programs that a job starts would inherit the ignoring.
    """
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGCHLD, signal.SIGCONT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    os.register_at_fork(after_in_child=_restore_defaults)
    release()


def _restore_defaults() -> None:
    for number in ALL:
        signal.signal(number, signal.SIG_DFL)


def _nothing(*_: object) -> None:
    pass
