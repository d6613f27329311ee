"""The dashboard's pages. None of them changes anything."""

from starlette.responses import RedirectResponse, Response

from rerail import parsers
from rerail.info import State
from rerail.overview import Filter, Page, served_queues
from rerail.requests import BadRequest, field, job_filter
from rerail.store.listing import narrowed
from rerail.web.charts import PERIODS, charts
from rerail.web.concerns import concerns
from rerail.web.previews import previewing
from rerail.web.rendering import CALL_CHARACTERS, VALUE_CHARACTERS, render
from rerail.web.selection import filter_fields, page_of, state_counts
from rerail.web.visit import Visit, for_people

_JOBS_SHOWN = 50
_GROUPS_SHOWN = 100


def overview(visit: Visit) -> Response:
    admin, queue = visit.admin, job_filter({"queue": visit.query.get("queue") or None}).queue
    period = field("range", parsers.choice(*PERIODS), visit.query.get("range", "hour"))
    queues, pools = admin.queues(), admin.pools()
    return render(
        visit,
        "overview",
        concerns=concerns(queues, pools, admin.failures()),
        charts=charts(admin.last_day(queue), PERIODS[period]),
        period=PERIODS[period],
        range=period,
        queue=queue,
        queues=queues,
        pools=pools,
        served=served_queues(pools),
    )


def failures(visit: Visit) -> Response:
    filter = job_filter({name: visit.query.get(name) or None for name in ("queue", "state")})
    every = visit.admin.failures(filter.queue)
    groups = [group for group in every if filter.state in (None, group.state)]
    return render(
        visit,
        "failures",
        groups=groups[:_GROUPS_SHOWN],
        left_out=len(groups[_GROUPS_SHOWN:]),
        totals={state: sum(group.count for group in every if group.state is state) for state in State},
        queue=filter.queue,
        state=filter.state,
    )


def jobs(visit: Visit) -> Response:
    if id := visit.query.get("id", "").strip():
        return RedirectResponse(visit.url(f"jobs/{visit.admin.job(id, 'brief').id}"), 303)
    given, cursor = filter_fields(visit.query), visit.query.get("cursor")
    filter, page, counts, problem = Filter(), Page([], None), None, None
    try:
        filter = job_filter(given)
        page = page_of(previewing(visit.admin, CALL_CHARACTERS), filter, cursor, _JOBS_SHOWN)
        counts = state_counts(visit.admin, filter)
    except BadRequest as error:  # shown by the form, which keeps what was typed
        problem = str(error)
    return render(
        visit,
        "jobs",
        status=422 if problem else 200,
        live=False,
        given=given,
        filter=narrowed(filter),
        seen="seen" in visit.query,  # an earlier page had jobs
        page=page,
        counts=counts,
        problem=problem,
        queue_names=visit.admin.queue_names(),
    )


def job(visit: Visit) -> Response:
    found = previewing(visit.admin, VALUE_CHARACTERS).job(visit.request.path_params["id"])
    return render(visit, "job", live=found.state is not State.SUCCEEDED, job=found)


def pools(visit: Visit) -> Response:
    return render(visit, "pools", pools=visit.admin.pools())


def schedules(visit: Visit) -> Response:
    return render(visit, "schedules", schedules=visit.admin.schedules())


def circuits(visit: Visit) -> Response:
    opened = visit.admin.circuits()
    declared = {(q.name, name): groups for q in visit.admin.queues() for name, groups in q.open_circuits.items()}
    # A job can be sent to any queue, so each of a pool's queues has each of its circuits.
    closed: dict[str, list[str]] = {}
    for (queue, name), groups in declared.items():
        if not groups:
            closed.setdefault(name, []).append(queue)
    return render(visit, "circuits", opened=opened, closed=closed, left_out=sum(declared.values()) - len(opened))


ROUTES = [
    ("GET", "/", for_people(overview)),
    ("GET", "/jobs/{id}", for_people(job)),
    *(("GET", f"/{page.__name__}", for_people(page)) for page in (failures, jobs, pools, schedules, circuits)),
]
