"""What the dashboard's buttons do: logging in and out, confirming, and changing things."""

from functools import partial
from typing import cast

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from rerail import parsers
from rerail.requests import CHANGEABLE, field, job_filter
from rerail.store.changes import Action
from rerail.web import switches
from rerail.web.access import LOGIN_SECONDS, cookie_name
from rerail.web.rendering import render
from rerail.web.selection import change_all, filter_fields, select
from rerail.web.visit import Visit, for_people


async def login_page(request: Request) -> Response:
    visit = Visit(request)
    return render(visit, "login", live=False, back=visit.query.get("back"))


async def login(request: Request) -> Response:
    visit = Visit(request)
    await visit.read_form()
    if not visit.site.token.matches(visit.form.get("token", "")):
        return render(visit, "login", status=401, back=visit.form.get("back"), wrong=True)
    return _with_cookie(visit, visit.go_back(), visit.site.token.new_login(), LOGIN_SECONDS)


def logout(visit: Visit) -> Response:
    return _with_cookie(visit, RedirectResponse(visit.url("login"), 303), "", 0)


def _with_cookie(visit: Visit, response: Response, value: str, seconds: int) -> Response:
    # Without a path, a cookie belongs to the folder of the address that set it: our prefix, as the browser sees it.
    # Lax lets a link in an alert open a page; changes need the form key as well.
    name, secure = cookie_name(visit.request), visit.request.scope["scheme"] == "https"
    response.set_cookie(name, value, seconds, path="", secure=secure, httponly=True, samesite="lax")
    return response


def confirm(visit: Visit) -> Response:
    visit.refuse_if_read_only()
    action = _action(visit.query.get("action", ""))
    selection = select(visit.admin, action, visit.query)
    return render(visit, "confirm", live=False, action=action, selection=selection, back=visit.query.get("back", ""))


def change(visit: Visit) -> Response:
    action = _action(visit.require("action"))
    spread = field("spread", parsers.duration(), visit.form.get("spread", 0))
    if id := visit.form.get("id"):
        changed = visit.admin.change(action, [id], spread=spread)
        for error in changed.refused.values():
            raise error
        if action == "delete":
            visit.form["back"] = "jobs"  # its own page is gone
    else:
        changed = change_all(visit.admin, action, job_filter(filter_fields(visit.form)), spread)
    return visit.go_back(did=action, done=changed.done, left=len(changed.refused))


def set_paused(did: str, visit: Visit) -> Response:
    switches.set_paused(visit.admin, visit.require("queue"), visit.form.get("task"), did == "pause")
    return visit.go_back(did=did)


def reset(visit: Visit) -> Response:
    switches.reset_circuit(visit.admin, visit.require("name"), visit.form.get("queue"), visit.form.get("group", ""))
    return visit.go_back(did="reset")


def _action(given: str) -> Action:
    return cast(Action, field("action", parsers.choice(*CHANGEABLE), given))


ROUTES = [
    ("GET", "/login", login_page),
    ("POST", "/login", login),
    ("POST", "/logout", for_people(logout, changes_redis=False)),
    ("GET", "/confirm", for_people(confirm)),
    ("POST", "/change", for_people(change)),
    ("POST", "/pause", for_people(partial(set_paused, "pause"))),
    ("POST", "/resume", for_people(partial(set_paused, "resume"))),
    ("POST", "/reset", for_people(reset)),
]
