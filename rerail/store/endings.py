"""How an attempt ended, in the form that the journal keeps and the settle script reads.

An ending is its own length, the job's uid, whether it is anything but a success, the time of the lease (the token),
the start and finish on the host's monotonic clock, when the job was due, its record's size, its task's header, and a
detail: a success's encoded result, or a report.
"""

import re
from collections.abc import Iterator, Sequence
from struct import Struct
from typing import TypedDict

from msgpack import packb

from rerail.info import Outcome, Reason

MISSING_RESULT = b"\xc1"
"""Starts a result that couldn't be kept, before the reason. No msgpack value starts with it."""

_HEAD = Struct("<I24sBddddI")
_LENGTH = Struct("<I")
_FIXED = _HEAD.size  # the ending's own length isn't counted, and the detail's is
_NO_DETAIL = _LENGTH.pack(0)
_MOST_AT_ONCE, _MOST_REPORTS, _MOST_BYTES = 512, 128, 1 << 20

_STATUS = r"(?i:\b(?:http|https|status|code)\w*\W{1,3}(?:error )?[1-5]\d\d\b)|\b[45]\d\d (?=Client Error|Server Error)"
_VARYING = re.compile(rf"({_STATUS})|[\w.+%=&?:/@-]*[\d@/][\w+%=&?/@-]*(?:[.:][\w+%=&?/@-]+)*")


class Report(TypedDict, total=False):
    """An empty one hands back a job that never started."""

    outcome: Outcome
    error: str
    traceback: str
    kind: str
    """Lists the job among the failures of this kind."""
    delay: float
    """In place of the backoff."""
    dead: Reason
    """Dead-letter it now."""
    misunderstood: Reason
    """The worker doesn't know the task or its arguments. The job dies of this if that lasts a day."""
    trips: bool
    """It counts against the task's circuit."""
    suspect: bool
    """It runs alone next: its worker died while running several, or a blocked event loop cost it its time."""


def success(
    uid: bytes, leased: float, started: float, finished: float, due: float, size: int, task: bytes, result: bytes
) -> bytes:
    head = _HEAD.pack(_FIXED + len(task) + len(result), uid, 0, leased, started, finished, due, size)
    return b"".join((head, task, _LENGTH.pack(len(result)), result)) if result else head + task + _NO_DETAIL


def reported(uid: bytes, leased: float, report: Report, started: float = 0.0, finished: float = 0.0) -> bytes:
    detail: bytes = packb(report, unicode_errors="backslashreplace")
    head = _HEAD.pack(_FIXED + 1 + len(detail), uid, 1, leased, started, finished, 0.0, 0)
    return head + b"\0" + _LENGTH.pack(len(detail)) + detail


def handed_back(leased: float, uids: Sequence[bytes]) -> list[bytes]:
    """Last first, since each goes to the front of its lane."""
    return [reported(uid, leased, {}) for uid in reversed(uids)]


def lease_of(ending: bytes) -> tuple[bytes, float]:
    _, uid, _, leased, *_ = _HEAD.unpack_from(ending)
    return uid, leased


def portion(endings: Sequence[bytes]) -> int:
    """How many of these one script should settle, to hold Redis for a few milliseconds at most."""
    if len(endings) <= _MOST_REPORTS and sum(map(len, endings)) <= _MOST_BYTES:
        return len(endings)
    reports = size = 0
    for count, ending in enumerate(endings):
        if count == _MOST_AT_ONCE or reports == _MOST_REPORTS or size > _MOST_BYTES:
            return count
        reports += ending[28]
        size += len(ending)
    return len(endings)


def portions(endings: Sequence[bytes]) -> Iterator[bytes]:
    done = 0
    while done < len(endings):
        count = portion(endings[done : done + _MOST_AT_ONCE])
        yield b"".join(endings[done : done + count])
        done += count


def kind_of(error: str) -> str:
    """An error's first line without the ids, numbers and addresses that differ from job to job. HTTP statuses stay."""
    name, colon, message = error.partition("\n")[0][:200].replace("\t", " ").partition(": ")
    return name + colon + _VARYING.sub(lambda match: match[1] or "…", message)
