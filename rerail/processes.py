"""What the processes of a pool, and those that start one, ask of Linux."""

import ctypes
import os
import select
import signal

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl  # looked up now, since that isn't safe between a fork and an exec


def die_with(parent: int, by: signal.Signals = signal.SIGKILL) -> None:
    """For a child that was just forked. It exits here if its parent has already died."""
    _prctl(_PR_SET_PDEATHSIG, by)
    if os.getppid() != parent:
        os._exit(1)


def sleep(fds: list[int], seconds: float) -> list[int]:
    """Returns early with those that are readable. By poll, since an app may have more files than select can name."""
    poll = select.poll()
    for fd in fds:
        poll.register(fd, select.POLLIN)
    return [fd for fd, _ in poll.poll(seconds * 1000)]
