"""The calls of workers and their supervisor: leasing, settling, and the heartbeats that keep leases."""

import time
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from msgpack import packb, unpackb

from rerail.store import bodies
from rerail.store.calls import Op
from rerail.store.endings import lease_of, portions
from rerail.store.records import split_uids
from rerail.store.store import Store, unpack

Event = dict[str, Any]
"""What became of an attempt that didn't succeed, or of a circuit; see end_attempt.lua and circuits.lua."""


class Owner(NamedTuple):
    pool: str
    name: str


class Request(NamedTuple):
    number: int
    """Rises with each new request. The same one again gets the same reply."""
    endings: bytes
    holding: int
    """How many jobs of this queue the worker holds besides those that end here."""
    limit: int
    serial: bool
    """The worker runs its jobs one after another."""
    start_within: float


class Note(NamedTuple):
    """What a worker has to know of a job that isn't plain."""

    attempt: int
    is_last: bool
    due: float
    alone: bool
    rated: bool
    """It has to start within the request's `start_within`, or go back."""
    has_circuit: bool
    has_slot: bool = False
    detached: bool = False


class Reply(NamedTuple):
    leased: float
    uids: list[bytes]
    records: list[bytes]
    notes: dict[int, Note]
    more: bool
    events: list[Event]
    strays: list[tuple[bytes, float]]
    """All the owner's earlier leases, if Redis counts more of them than the worker does."""


class Beat(NamedTuple):
    gone: list[str]
    cancelled: list[tuple[bytes, str]]
    """Uid and owner."""
    published: bool


def exchange(store: Store, queue: str, owner: Owner, request: Request) -> Op[Reply | None]:
    """Settle and lease in one step. None if the owner is gone."""
    number, endings, holding, limit, serial, start_within = request
    head = packb((*owner, number, time.monotonic(), limit, serial, start_within, holding))[1:]  # values, not an array
    reply = yield from store.if_open(store.call("exchange", queue, head, endings))
    if reply is None:
        return None
    uids, summary, records = reply
    leased, more, notes, events, strays = unpack(b"\x95" + summary)
    uids, notes = split_uids(uids), {note[0]: Note._make(note[1:]) for note in notes}
    if detached := [index for index, note in notes.items() if note.detached]:
        whole = yield from bodies.attach(store, queue, [(uids[index], records[index]) for index in detached])
        for index, record in zip(detached, whole, strict=True):
            records[index] = record
    return Reply(leased, uids, records, notes, more, events, [(uid.encode(), at) for uid, at in strays])


def settle(store: Store, queue: str, owner: Owner, endings: Sequence[bytes]) -> Op[list[Event]]:
    """Of two endings for one lease, the first counts."""
    events: list[Event] = []
    firsts: dict[tuple[bytes, float], bytes] = {}
    for ending in endings:
        firsts.setdefault(lease_of(ending), ending)
    for some in portions(list(firsts.values())):
        reply = yield from store.if_open(store.call("settle", queue, *owner, repr(time.monotonic()), some))
        if reply is None:
            break
        events += unpack(reply)
    return events


def release(store: Store, queue: str, owner: Owner) -> Op[None]:
    yield from store.if_open(store.call("release", queue, *owner))


def heartbeat(
    store: Store, queue: str, pool: str, lease_timeout: float, new: Collection[str], known: Collection[str]
) -> Op[Beat]:
    head = packb((pool, lease_timeout, list(new), list(known)))[1:]
    gone, cancelled, published = unpackb((yield from store.opening(store.call("heartbeat", queue, head))))
    return Beat(gone, [(uid.encode(), owner) for uid, owner in cancelled], published)


def depart(store: Store, queue: str, pool: str) -> Op[None]:
    yield from store.if_open(store.call("depart", queue, pool))
