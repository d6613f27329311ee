"""Finding jobs by filter, a bounded step at a time."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import replace
from typing import Any, NamedTuple

from msgpack import packb, unpackb

from rerail.info import Reason, State
from rerail.names import check_queue
from rerail.overview import FailureGroup, Filter
from rerail.store.calls import Op
from rerail.store.records import job_id, split_uids
from rerail.store.store import Store, moment, unpack

_PLACES = {"waiting": (None, r"-?\d{1,15}"), "succeeded": (r"\d{1,18}-\d{1,18}", r"\d{1,9}"), "running": (None, None)}


class Position(NamedTuple):
    """Where a listing stands. It goes queue by queue, and within one state by state."""

    queue: str
    state: State
    place: list[str] | None = None

    def encode(self) -> str:
        return _to_token(list(self))

    @staticmethod
    def decode(cursor: str) -> "Position":
        try:
            queue, state, place = _from_token(cursor)
            patterns = _PLACES.get(state, (r"\d{1,15}(\.\d{1,20})?", None))
            for pattern, part in zip(patterns, place or (), strict=bool(place)):
                if not (isinstance(part, str) and re.fullmatch(pattern or "(?s).*", part)):
                    raise ValueError
            return Position(check_queue(queue), State(state), place or None)
        except (ValueError, TypeError):
            raise ValueError("cursor isn't one that a listing gave") from None


def narrowed(filter: Filter) -> Filter:
    """The filter with what its failure group or its reason implies."""
    if filter.failure is not None:
        queue, group = _split_group(filter.failure)
        return replace(filter, queue=filter.queue or queue, state=filter.state or State(group.partition("\t")[0]))
    if filter.reason and not filter.state:
        cancelled = filter.reason in (Reason.EXPIRED, Reason.REPLACED)
        return replace(filter, state=State.CANCELLED if cancelled else State.DEAD)
    return filter


def scan(store: Store, filter: Filter, at: Position, limit: int) -> Op[tuple[list[str], Position | None]]:
    """Some uids, and where to go on in this queue and state."""
    conditions = {
        "task": filter.task,
        "reason": filter.reason,
        "error": filter.error,
        "since": filter.since and filter.since.timestamp(),
        "before": filter.until and filter.until.timestamp(),
        "failure": filter.failure and _split_group(filter.failure)[1],
    }
    given = {name: value for name, value in conditions.items() if value is not None}
    head = packb((at.state, given, limit, at.place or False), unicode_errors="backslashreplace")[1:]
    uids, place = (yield from store.if_open(store.call("scan", at.queue, head))) or (b"", None)
    return [uid.decode() for uid in split_uids(uids)], place and at._replace(place=unpack(place))


def failure_groups(store: Store, queue: str) -> Op[list[FailureGroup]]:
    reply = yield from store.if_open(store.call("failures", queue))
    return [_group(queue, *row) for row in unpack(reply)] if reply else []


def _group(
    queue: str, group: str, count: int, first: float, last: float, uid: str, error: str, why: str
) -> FailureGroup:
    state, _, rest = group.partition("\t")
    task, _, kind = rest.rpartition("\t")
    return FailureGroup(
        id=_to_token([queue, group]),
        queue=queue,
        state=State(state),
        task=task,
        kind=kind,
        count=count,
        first_at=moment(first),
        last_at=moment(last),
        example_id=job_id(queue, uid),
        example_error=error,
        reason=Reason(why) if why else None,
    )


def _split_group(id: str) -> tuple[str, str]:
    try:
        queue, group = _from_token(id)
        State(group.partition("\t")[0])
        return check_queue(queue), group
    except (ValueError, TypeError, AttributeError):
        raise ValueError("failure isn't the id of a failure group") from None


def _to_token(values: list[Any]) -> str:
    return urlsafe_b64encode(packb(values)).decode().rstrip("=")


def _from_token(token: str) -> Any:
    return unpackb(urlsafe_b64decode(token + "=="))
