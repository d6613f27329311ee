"""An operator's changes to jobs and queues."""

import os
from collections.abc import Sequence
from itertools import batched
from typing import Literal

from msgpack import packb

from rerail.errors import JobConflict, RerailError
from rerail.info import State
from rerail.store.calls import Op
from rerail.store.reads import not_found
from rerail.store.records import job_id, split_id
from rerail.store.store import Store, unpack

Action = Literal["retry", "cancel", "delete"]

_AT_ONCE = 250
_NEEDS = {
    "retry": "only a dead, cancelled or retrying job can be retried",
    "cancel": "only an unfinished job can be cancelled",
    "delete": "cancel it, and delete it once it has stopped",
}


def change(
    store: Store,
    action: Action,
    queue: str,
    uids: Sequence[str],
    state: State | None = None,
    delay: float = 0.0,
    gap: float = 0.0,
) -> Op[dict[str, RerailError]]:
    """Returns, by id, why jobs were left as they are. Retries come after `delay`, with `gap` between them."""
    refused = {}
    for number, some in enumerate(batched(uids, _AT_ONCE)):
        head = packb((os.urandom(12).hex(), action, state or False, delay + number * _AT_ONCE * gap, gap))[1:]
        reply = yield from store.if_open(store.call("change", queue, head, "".join(some), durable=True))
        for uid, verdict in zip(some, unpack(reply) if reply else ["missing"] * len(some), strict=True):
            if verdict != "done":
                refused[job_id(queue, uid)] = _refusal(action, job_id(queue, uid), verdict, state)
    return refused


def change_one(store: Store, action: Action, id: str) -> Op[None]:
    queue, uid = split_id(id)
    for error in (yield from change(store, action, queue, [uid])).values():
        raise error


def _refusal(action: Action, id: str, verdict: str, expected: State | None) -> RerailError:
    if verdict == "missing":
        return not_found(id)
    if verdict == "key":
        return JobConflict(f"Job {id} can't be retried while another job holds its key")
    if expected not in (None, verdict):
        return JobConflict(f"Job {id} is now {verdict}, no longer {expected}")
    return JobConflict(f"Job {id} is {verdict}: {_NEEDS[action]}")


def set_paused(store: Store, queue: str, task: str | None, paused: bool) -> Op[None]:
    yield from store.opening(store.call("pause", queue, "pause" if paused else "resume", task or "", durable=True))


def reset_circuit(store: Store, queue: str, name: str, group: str | None) -> Op[int]:
    """Returns for how many groups it was open."""
    call, total = store.call("reset_circuit", queue, name, *([] if group is None else [group]), durable=True), 0
    while closed := (yield from store.if_open(call)):
        total += closed
    return total
