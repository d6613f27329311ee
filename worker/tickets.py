"""A pipe with a ticket for each job of a batch but the first.

The worker takes one before it starts a job, and the supervisor takes a slow batch back by draining the rest. The
kernel gives each ticket to exactly one of them, with no lock for a crash to leave held.
"""

import os
from array import array

_TICKET = 8
_INDEX_BITS = 16
MOST = 4096 // _TICKET
"""So many fit in one atomic write."""


def create() -> tuple[int, int]:
    return os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)


def issue(fd: int, batch: int, size: int) -> None:
    first = batch << _INDEX_BITS
    os.write(fd, array("Q", range(first + 1, first + size)))


def take(fd: int) -> bool:
    try:
        os.read(fd, _TICKET)
    except BlockingIOError:
        return False
    return True


def drain(fd: int) -> set[tuple[int, int]]:
    """The batch and the index of each job that now won't start."""
    try:
        return {divmod(ticket, 1 << _INDEX_BITS) for ticket in array("Q", os.read(fd, MOST * _TICKET))}
    except BlockingIOError:
        return set()
