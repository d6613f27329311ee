"""A job's id, and the record that Redis stores under it.

The id is the queue's name, a dot, and a uid of 24 hex digits. The record is the time of the enqueue (a double, added
by Redis) and a body: the length of the task's name, the name, and the payload.
"""

import os
import re
from struct import Struct

from rerail.errors import JobNotFound
from rerail.names import QUEUE_PATTERN

UID_LENGTH = 24
INLINE_BYTES = 8192
"""A larger body is detached: it has a key of its own, and its record stops after the name. Lua would hash every byte of
it on the way in and out, and scripts read records by the hundred without asking their size."""
STAMP = Struct("<d")

_ID = re.compile(rf"({QUEUE_PATTERN})\.([0-9a-f]{{{UID_LENGTH}}})")


_unused_uids: list[str] = []
os.register_at_fork(after_in_child=_unused_uids.clear)


def new_uid() -> str:
    """Random. They are drawn some at a time, which saves a system call for each."""
    try:
        return _unused_uids.pop()
    except IndexError:
        uid, *others = os.urandom(128 * UID_LENGTH // 2).hex(" ", UID_LENGTH // 2).split()
        _unused_uids.extend(others)
        return uid


def job_id(queue: str, uid: str) -> str:
    return f"{queue}.{uid}"


def split_id(id: str) -> tuple[str, str]:
    if not (isinstance(id, str) and (match := _ID.fullmatch(id))):
        raise JobNotFound(f"{id!r:.100} isn't a job's id, which is a queue, a dot and {UID_LENGTH} hex digits")
    return match[1], match[2]


def split_uids(joined: bytes) -> list[bytes]:
    return [joined[at : at + UID_LENGTH] for at in range(0, len(joined), UID_LENGTH)]


def task_header(name: str) -> bytes:
    encoded = name.encode()
    return bytes([len(encoded)]) + encoded


def task_name(header: bytes) -> str:
    return header[1:].decode(errors="replace")


def split_record(record: bytes) -> tuple[float, bytes, bytes]:
    """The time of the enqueue, the task's header and the payload. A corrupt record gives an unreadable payload."""
    end = 9 + record[8] if len(record) > 8 else 9
    if end > len(record):
        return 0.0, b"\0", b""
    enqueued = STAMP.unpack_from(record)[0]
    return enqueued if 0 < enqueued < 1e10 else 0.0, record[8:end], record[end:]
