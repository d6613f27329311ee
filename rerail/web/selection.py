"""The jobs that a filter selects: listing them, counting them for a confirmation, and changing them all."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import timedelta
from itertools import islice

from rerail.admin import Admin, Changed, oldest_first
from rerail.info import State
from rerail.overview import Filter, Page
from rerail.requests import CHANGEABLE, BadRequest, field, job_filter
from rerail.store.changes import Action
from rerail.store.listing import Position, narrowed


@dataclass(frozen=True)
class Selection:
    count: int
    exact: bool
    """If not, there are at least that many."""
    described: Mapping[str, str]
    fields: Mapping[str, str]
    """What selects the same jobs again, and none that has changed since."""


def filter_fields(given: Mapping[str, str]) -> dict[str, str]:
    return {each.name: value for each in fields(Filter) if (value := given.get(each.name, "").strip())}


def page_of(admin: Admin, filter: Filter, cursor: str | None, limit: int) -> Page:
    if cursor:
        field("cursor", Position.decode, cursor)
    return admin.page(filter, cursor, limit)


def state_counts(admin: Admin, filter: Filter) -> dict[State, int] | None:
    """Redis keeps count by queue and state. None if the filter asks for more than that."""
    if filter != Filter(state=filter.state, queue=filter.queue):
        return None
    queues = [queue for queue in admin.queues() if filter.queue in (None, queue.name)]
    return {state: sum(queue.counts[state] for queue in queues) for state in State}


def select(admin: Admin, action: Action, given: Mapping[str, str]) -> Selection:
    if id := given.get("id"):
        job = admin.job(id, "brief")
        return Selection(1, True, {"task": job.task, "state": job.state, "id": id}, {"id": id})
    described = filter_fields(given)
    filter = job_filter(described)
    state = _state_of(action, filter)
    until = filter.until or admin.now(filter.queue)
    groups = admin.failures(narrowed(filter).queue) if described.pop("failure", None) else []
    group = next((each for each in groups if each.id == filter.failure), None)
    if group:
        described = {"task": group.task, "example": group.example_error, "queue": group.queue} | described
    if group and filter == Filter(failure=group.id):
        # Times are rounded on their way here, so the latest job needs some room.
        count, exact, until = group.count, True, group.last_at + timedelta(microseconds=10)
    elif counts := state_counts(admin, filter):
        count, exact = counts[state], True
    else:
        count, exact = admin.count(filter)
    bounds = {name: at.isoformat() for name, at in (("since", filter.since), ("until", until)) if at}
    return Selection(count, exact, described | {"state": state}, filter_fields(given) | bounds)


def change_all(admin: Admin, action: Action, filter: Filter, spread: float = 0.0, limit: int | None = None) -> Changed:
    state = _state_of(action, filter)
    ids = oldest_first(filter, islice(admin.ids(filter), limit))
    return admin.change(action, ids, state=state, spread=spread)


def _state_of(action: Action, filter: Filter) -> State:
    state = narrowed(filter).state
    if state is None or state not in CHANGEABLE[action]:
        raise BadRequest(f"state must be one of {', '.join(CHANGEABLE[action])} to {action} jobs", "state")
    return state
