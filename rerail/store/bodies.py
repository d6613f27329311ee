"""Large bodies, which go to Redis and back by plain commands and never pass through a script."""

from collections.abc import Sequence
from typing import Protocol

from rerail.errors import RerailError
from rerail.store.calls import Call, Op, Word
from rerail.store.records import INLINE_BYTES, STAMP
from rerail.store.store import Store

_UNCLAIMED_TTL = b"600"
_BULKY_BYTES = 1 << 17
_NO_OPTIONS = b"\x80"  # an empty map: a detached job isn't plain


class Sendable(Protocol):
    queue: str
    uid: str
    body: bytes
    options: bytes


def stage(store: Store, jobs: Sequence[Sendable]) -> Op[list[Word]]:
    """Send the large bodies of one queue's jobs ahead. Returns each job's uid, body and options for the script."""
    prefix = store.prefix(jobs[0].queue)
    words: list[Word] = []
    calls = []
    for job in jobs:
        body = job.body
        if len(body) <= INLINE_BYTES:
            words += job.uid, body, job.options
        else:
            words += job.uid, body[: 1 + body[0]], job.options or _NO_OPTIONS
            command = b"SET", _key(prefix, job.uid.encode()), body, b"NX", b"EX", _UNCLAIMED_TTL
            calls.append(Call(prefix, command, bulky=len(body) > _BULKY_BYTES))
    for reply in (yield calls) if calls else ():
        if isinstance(reply, RerailError):
            raise reply
    return words


def attach(store: Store, queue: str, detached: Sequence[tuple[bytes, bytes | None]]) -> Op[list[bytes]]:
    """Whole records, given each job's uid and its record without the payload."""
    prefix = store.prefix(queue)
    found = yield Call(prefix, (b"MGET", *(_key(prefix, uid) for uid, _ in detached)))
    records = [record or b"" for _, record in detached]
    return [record[: STAMP.size] + body if body else record for record, body in zip(records, found, strict=True)]


def _key(prefix: bytes, uid: bytes) -> bytes:
    return prefix + b"body:" + uid
