"""Values as HTML and JSON. Templates escape everything, and nothing is ever marked as safe."""

import json
from datetime import UTC, datetime
from typing import Any

from jinja2 import Environment, PackageLoader
from starlette.responses import HTMLResponse, Response

from rerail.codec import to_json
from rerail.durations import format_duration
from rerail.info import JobInfo, Reason, State
from rerail.requests import CHANGEABLE
from rerail.views import counted, relative
from rerail.web.visit import Visit

VALUE_CHARACTERS = 20_000
CALL_CHARACTERS = 90
_REASONS = {
    Reason.EXHAUSTED: "Out of attempts",
    Reason.PERMANENT: "An error that isn't retried",
    Reason.CRASHES: "Its worker died too often",
    Reason.UNKNOWN_TASK: "No worker knew the task",
    Reason.UNREADABLE: "The arguments couldn't be read",
    Reason.EXPIRED: "It expired before it could run",
    Reason.REPLACED: "Replaced by its schedule's next run",
}
_CHANGED = {"retry": "Retried", "cancel": "Cancelled", "delete": "Deleted"}
_SWITCHED = {"pause": "Paused. Running jobs will finish.", "resume": "Resumed.", "reset": "The circuit is closed."}


def as_json(value: object, status: int = 200) -> Response:
    # In ASCII, since an error may quote half of a surrogate pair that the request had.
    return Response(json.dumps(value, separators=(",", ":")), status, media_type="application/json")


def render(visit: Visit, template: str, *, status: int = 200, live: bool = True, **values: Any) -> Response:
    page = _templates.get_template(f"{template}.html").render(
        values,
        url=visit.url,
        here=visit.here,
        section=visit.path.partition("/")[0],
        admitted=visit.admitted,
        form_key=visit.form_key,
        read_only=visit.site.read_only,
        namespace=visit.admin.store.namespace,
        live=live and visit.request.method == "GET",
        notice=_notice(visit.query),
    )
    return HTMLResponse(page, status)


def _notice(query: dict[str, str]) -> str | None:
    """Made of fixed words and numbers, so that a link can't put its own words on a page."""
    did, done, left = query.get("did", ""), query.get("done", ""), query.get("left", "")
    if did in _CHANGED and all(count.isdecimal() and len(count) < 12 for count in (done, left)):
        others = f" Left {counted(int(left), 'job')} alone: moved on meanwhile, or another job holds the key."
        return f"{_CHANGED[did]} {counted(int(done), 'job')}.{others if int(left) else ''}"
    return _SWITCHED.get(did)


def _cut(text: str, most: int) -> str:
    """Jinja's `truncate` drops the whole last word, which may be the URL or the query that an error is about."""
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _pretty(value: object) -> str:
    text = ""
    for piece in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(to_json(value)):
        text += piece
        if len(text) > VALUE_CHARACTERS:
            return f"{text[:VALUE_CHARACTERS]}\n… The API and `rerail jobs show --json` give all of it."
    return text


def _call_text(job: JobInfo) -> str:
    named = [*(("", value) for value in job.args), *((f"{name}=", value) for name, value in job.kwargs.items())]
    written = (to_json(name) + json.dumps(to_json(value), ensure_ascii=False) for name, value in named)
    return _cut(f"({', '.join(written)})", CALL_CHARACTERS)


_templates = Environment(
    loader=PackageLoader("rerail.web"), autoescape=True, trim_blocks=True, lstrip_blocks=True, auto_reload=False
)
_templates.globals.update(states=list(State), reasons=_REASONS, allowed=CHANGEABLE)
_templates.tests.update(past=lambda moment: moment <= datetime.now(UTC))
_templates.filters.update(
    number="{:,}".format,
    counted=counted,
    duration=lambda seconds: format_duration(max(seconds, 0)),
    relative=relative,
    clock="{:%Y-%m-%d %H:%M:%S} UTC".format,
    cut=_cut,
    pretty=_pretty,
    call_text=_call_text,
)
