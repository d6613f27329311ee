"""The HTTP API. openapi.json describes it."""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from rerail import parsers
from rerail.admin import Admin
from rerail.info import State
from rerail.overview import Filter
from rerail.requests import BadRequest, field, job_filter, refuse_unknown
from rerail.store.changes import Action
from rerail.store.listing import narrowed
from rerail.views import plain
from rerail.web import switches
from rerail.web.bodies import json_body
from rerail.web.rendering import as_json
from rerail.web.selection import change_all, page_of
from rerail.web.visit import Handler, Visit, admit_program, for_programs

PREFIX = "/api/v1"
_FILTERS = [each.name for each in fields(Filter)]
_MOST_LISTED = 1000
_REFUSALS_SHOWN = 100


async def enqueue(request: Request) -> Response:
    visit = await admit_program(request)
    refuse_unknown((), visit.query)
    id = await visit.site.producer.enqueue(visit.body)
    response = as_json({"id": id}, 201)
    response.headers["Location"] = f"jobs/{id}"
    return response


def list_jobs(visit: Visit) -> Response:
    given = _given(visit, *_FILTERS, "cursor", "limit")
    cursor, limit = given.pop("cursor", None), field("limit", parsers.whole(1, _MOST_LISTED), given.pop("limit", 50))
    return as_json(plain(page_of(visit.admin, job_filter(given), cursor, limit)))


def show_job(visit: Visit) -> Response:
    _given(visit)
    return as_json(plain(visit.admin.job(visit.request.path_params["id"])))


def change_job(action: Action, visit: Visit) -> Response:
    id = visit.request.path_params["id"]
    _given(visit)
    for error in visit.admin.change(action, [id]).refused.values():
        raise error
    return Response(status_code=204) if action == "delete" else as_json({"id": id})


def retry_jobs(visit: Visit) -> Response:
    given = _given(visit, *_FILTERS, "spread", "limit")
    spread = field("spread", parsers.duration(), given.pop("spread", 0))
    limit = field("limit", parsers.whole(1, 10**12), given.pop("limit", 10**12))
    if (filter := job_filter(given)) == Filter():
        raise BadRequest('Give a filter, such as {"state": "dead"}', "state")
    filter = replace(filter, state=narrowed(filter).state or State.DEAD)
    done, refused = change_all(visit.admin, "retry", filter, spread, limit)
    reasons = {id: str(refused[id]) for id in list(refused)[:_REFUSALS_SHOWN]}
    return as_json({"matched": done + len(refused), "changed": done, "refused": reasons})


def set_paused(paused: bool, visit: Visit) -> Response:
    queue, task = visit.request.path_params["name"], _given(visit, "task").get("task")
    switches.set_paused(visit.admin, queue, task, paused)
    return as_json({"queue": queue, "task": task, "paused": paused})


def reset_circuit(visit: Visit) -> Response:
    name, given = visit.request.path_params["name"], _given(visit, "queue", "group")
    return as_json({"closed": switches.reset_circuit(visit.admin, name, given.get("queue"), given.get("group"))})


def listing(read: Callable[[Admin], object]) -> Handler:
    def handler(visit: Visit) -> Response:
        _given(visit)
        return as_json({read.__name__: plain(read(visit.admin))})

    return handler


def description(visit: Visit) -> Response:
    return Response(Path(__file__).with_name("openapi.json").read_bytes(), media_type="application/json")


def _given(visit: Visit, *known: str) -> dict[str, Any]:
    """The fields of the query and of the body. One that was ignored could widen a change, so none is."""
    body = json_body(visit.body) if visit.body else {}
    if not isinstance(body, dict):
        raise BadRequest("The body must be a JSON object")
    given: dict[str, Any] = {}
    for name, value in (*visit.request.query_params.multi_items(), *body.items()):
        if name in given:
            raise BadRequest(f"{name!r:.80} is given twice", name)
        given[name] = value
    refuse_unknown(known, given)
    return {name: value for name, value in given.items() if value is not None}


_HANDLERS: list[tuple[str, str, Handler]] = [
    ("GET", "/jobs", list_jobs),
    ("POST", "/jobs/retry", retry_jobs),
    ("GET", "/jobs/{id}", show_job),
    ("DELETE", "/jobs/{id}", partial(change_job, "delete")),
    ("POST", "/jobs/{id}/retry", partial(change_job, "retry")),
    ("POST", "/jobs/{id}/cancel", partial(change_job, "cancel")),
    ("POST", "/queues/{name}/pause", partial(set_paused, True)),
    ("POST", "/queues/{name}/resume", partial(set_paused, False)),
    ("POST", "/circuits/{name:path}/reset", reset_circuit),
    ("GET", "/queues", listing(Admin.queues)),
    ("GET", "/failures", listing(Admin.failures)),
    ("GET", "/pools", listing(Admin.pools)),
    ("GET", "/schedules", listing(Admin.schedules)),
    ("GET", "/circuits", listing(Admin.circuits)),
    ("GET", "/openapi.json", description),
]
ROUTES = [("POST", "/jobs", enqueue), *((method, path, for_programs(each)) for method, path, each in _HANDLERS)]
