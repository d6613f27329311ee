"""Writes whole lines to a stderr that many processes share.

A pipe keeps a write in one piece only up to 4 KB, and a traceback is often longer, so writers take turns.
"""

import mmap
import os
import select
import signal
import stat
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from fcntl import LOCK_EX, LOCK_NB, LOCK_UN, lockf

from rerail.memory_file import memory_file

STDERR = 2
MAX_BACKLOG = 1_000_000
STUCK_AFTER = 2.0


def _has_room(fd: int, seconds: float = 0) -> bool:
    poller = select.poll()
    poller.register(fd, select.POLLOUT)
    return bool(poller.poll(seconds * 1000))


class Turns:
    """Whose turn it is to write: a lock on a file in memory, which the kernel frees when its holder dies."""

    def __init__(self, fd: int | None = None) -> None:
        self.fd = memory_file("rerail-log") if fd is None else fd
        os.ftruncate(self.fd, 1)
        self._shared = mmap.mmap(self.fd, 1)
        self._refused_since: float | None = None

    def take(self) -> bool:
        try:
            lockf(self.fd, LOCK_EX | LOCK_NB)
        except BlockingIOError:
            if not self._holder_is_stuck():
                return False
        else:
            self._refused_since = None
        if self._shared[0] and _has_room(STDERR):
            os.write(STDERR, b"\n")  # The last holder was killed or frozen in mid-line.
            self._shared[0] = 0
        return not self._shared[0]

    def mark(self, *, mid_line: bool) -> None:
        self._shared[0] = mid_line

    def _holder_is_stuck(self) -> bool:
        """A holder that is frozen, or can't get its GIL back, must not stop the others: they write without it."""
        now = time.monotonic()
        if self._refused_since is None or not _has_room(STDERR):
            self._refused_since = now
        return now - self._refused_since > STUCK_AFTER


class PatientWriter:
    """Waits for a slow reader, and so loses nothing."""

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._threads = threading.RLock()  # A signal handler may log in the middle of a write.

    def write(self, line: bytes) -> None:
        with self._threads:
            try:
                pause = 0.00002
                while not self._turns.take():
                    time.sleep(pause)
                    pause = min(pause * 2, 0.01)
                if len(line) <= select.PIPE_BUF:
                    self._send(line)
                else:
                    self._send_long(line)
            except OSError as error:
                # A closed pipe or a full disk must not fail a job. An error with no errno is a signal handler's.
                if error.errno is None:
                    raise
            finally:
                lockf(self._turns.fd, LOCK_UN)

    def flush(self) -> bool:
        return True

    def _send_long(self, line: bytes) -> None:
        # A handler that raised between two pieces would leave half a record.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            self._turns.mark(mid_line=True)
            self._send(line)
            self._turns.mark(mid_line=False)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def _send(self, line: bytes) -> None:
        while line:
            try:
                line = line[os.write(STDERR, line) :]
            except BlockingIOError:  # Whoever started the pool made stderr non-blocking.
                _has_room(STDERR, 1)


class ImpatientWriter:
    """Never waits. What the reader won't take now is kept up to a limit, and the rest is counted."""

    def __init__(self, turns: Turns, describe_loss: Callable[[int], bytes]) -> None:
        self._turns = turns
        self._describe_loss = describe_loss
        self._threads = threading.RLock()
        self._backlog: deque[bytes] = deque()
        self._size = self._dropped = 0
        self._mid_line = False
        self._fd = STDERR
        mode = os.fstat(STDERR).st_mode
        if stat.S_ISFIFO(mode) or stat.S_ISCHR(mode):
            # Another process may fill the room that poll saw. O_NONBLOCK on stderr itself would reach every
            # process, so it is opened anew, which only the pipe's or terminal's owner may do.
            with suppress(OSError):
                self._fd = os.open(f"/proc/self/fd/{STDERR}", os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)

    def write(self, line: bytes) -> None:
        with self._threads:
            if self._size + len(line) > MAX_BACKLOG:
                self._dropped += 1
            else:
                self._keep(line)
            self.flush()

    def flush(self) -> bool:
        """Sends what fits now, and says whether that was all."""
        with self._threads:
            if self._backlog:
                try:
                    if self._mid_line or self._turns.take():
                        self._send()
                except BlockingIOError:
                    pass
                except OSError:
                    self._backlog.clear()
                    self._size, self._mid_line = 0, False
                if not self._mid_line:
                    lockf(self._turns.fd, LOCK_UN)
            return not self._backlog

    def _keep(self, line: bytes) -> None:
        self._backlog.append(line)
        self._size += len(line)

    def _send(self) -> None:
        while self._backlog and _has_room(self._fd):
            line = self._backlog[0]
            sent = os.write(self._fd, line[: select.PIPE_BUF])
            self._size -= sent
            self._mid_line = sent < len(line)
            self._turns.mark(mid_line=self._mid_line)
            if self._mid_line:
                self._backlog[0] = line[sent:]
                continue
            self._backlog.popleft()
            if self._dropped and not self._backlog:
                self._keep(self._describe_loss(self._dropped))
                self._dropped = 0
