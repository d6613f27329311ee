"""Errors as answers: JSON for the API, a page for the dashboard."""

from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match

from rerail.admin import UnknownName
from rerail.errors import JobConflict, JobNotFound, PayloadTooLarge, RerailError
from rerail.requests import BadRequest
from rerail.web.rendering import as_json, render
from rerail.web.visit import Visit

# Rerail's other errors all say that Redis is away, full, refusing us, or holding a later release's data.
_STATUSES = {BadRequest: 422, JobNotFound: 404, UnknownName: 404, JobConflict: 409, RerailError: 503}
_TITLES = {403: "Not allowed", 409: "The job has moved on", 422: "That doesn't fit", 503: "Redis can't be used"}
_UNROUTED = {
    HTTPStatus.NOT_FOUND.phrase: "There is nothing at this address.",
    HTTPStatus.METHOD_NOT_ALLOWED.phrase: "This address doesn't take that method.",
}


async def explain(request: Request, error: Exception) -> Response:
    status, message = _describe(error)
    visit = Visit(request)
    if visit.path.startswith("api/"):
        response = as_json({"error": message, "field": getattr(error, "field", None)}, status)
    else:
        title = _TITLES.get(status) or HTTPStatus(status).phrase.capitalize()
        response = render(visit, "error", status=status, live=status == 503, title=title, message=message)
    if status == 503:
        response.headers["Retry-After"] = "1"
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    if status == 405:  # Starlette names only the first route's methods
        routes = (route for route in request.app.routes if route.matches(request.scope)[0] is not Match.NONE)
        response.headers["Allow"] = ", ".join(sorted({method for route in routes for method in route.methods}))
    return response


def _describe(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, _UNROUTED.get(error.detail, error.detail)
    if isinstance(error.__cause__, PayloadTooLarge):
        return 413, str(error)
    for cls, status in _STATUSES.items():
        if isinstance(error, cls):
            return status, str(error)
    return 500, "Rerail failed at this request. The server's log has the traceback."
