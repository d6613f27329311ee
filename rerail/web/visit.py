"""The way from a request to its handler: who may make it, how large it may be, and on which thread it runs."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote, urlencode

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from rerail.admin import Admin
from rerail.requests import BadRequest
from rerail.web.access import Token, is_from_another_site, same
from rerail.web.bodies import read_body
from rerail.web.producer import Producer

_FORM_BYTES = 64 * 1024
# JSON writes some text and numbers at three times the size that they are stored in.
_JSON_GROWTH = 3
_READS = ("GET", "HEAD")
NOTICE_FIELDS = ("did", "done", "left")


@dataclass(frozen=True)
class Site:
    producer: Producer
    admin: Admin
    token: Token
    read_only: bool


class Visit:
    """One request, with what its handler needs."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.site: Site = request.app.state.site
        self.admin = self.site.admin
        self.path: str = request.scope["path"].removeprefix(request.scope.get("root_path", "")).removeprefix("/")
        self.query = dict(request.query_params)
        self.body = b""
        self.form: dict[str, str] = {}

    @property
    def form_key(self) -> str | None:
        return self.site.token.form_key(self.request)

    @property
    def admitted(self) -> bool:
        return bool(self.form_key) or self.site.token.is_borne_by(self.request)

    @property
    def here(self) -> str:
        """This page, as `back` names one."""
        return address(self.path, **{name: value for name, value in self.query.items() if name not in NOTICE_FIELDS})

    @property
    def root(self) -> str:
        """Relative, so that it is right under any prefix and behind any proxy, and can't name another site."""
        return "../" * self.path.count("/") or "./"

    def url(self, path: str, /, **query: object) -> str:
        return self.root + address(path, **query)

    def go_back(self, **notice: object) -> Response:
        back = self.form.get("back", "").partition("#")[0]
        more = f"{'&' if '?' in back else '?'}{urlencode(notice)}" if notice else ""
        return RedirectResponse(self.root + back + more, 303)

    def refuse_if_read_only(self) -> None:
        if self.site.read_only:
            raise HTTPException(403, "This server is read-only, so it changes nothing.")

    async def read_form(self) -> None:
        if is_from_another_site(self.request):
            raise HTTPException(403, "Another site's page sent this request, so nothing was changed.")
        self.form = dict(parse_qsl((await read_body(self.request, _FORM_BYTES)).decode(errors="replace")))

    def require(self, name: str) -> str:
        if name not in self.form:
            raise BadRequest(f"{name} is missing", name)
        return self.form[name]


def address(path: str, /, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return quote(path) + (f"?{given}" if given else "")


Handler = Callable[[Visit], Response]
"""Runs on a thread, since it waits for Redis."""
Endpoint = Callable[[Request], Awaitable[Response]]


async def admit_program(request: Request) -> Visit:
    """A login doesn't count here. Since no browser adds the token by itself, other sites' pages get nowhere."""
    visit = Visit(request)
    if not visit.site.token.is_borne_by(request):
        raise HTTPException(401, "Send the token as Authorization: Bearer TOKEN.", {"WWW-Authenticate": "Bearer"})
    if request.method not in _READS:
        visit.refuse_if_read_only()
        most = _JSON_GROWTH * visit.site.producer.app.settings.max_payload + _FORM_BYTES
        visit.body = await read_body(request, most)
    return visit


def for_programs(handler: Handler) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(handler, await admit_program(request))

    return endpoint


def for_people(handler: Handler, *, changes_redis: bool = True) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        visit = Visit(request)
        reading = request.method in _READS
        if not visit.admitted:
            return RedirectResponse(visit.url("login", back=reading and visit.here), 303)
        if not reading:
            await visit.read_form()
            if not ((key := visit.form_key) and same(visit.form.get("form_key", ""), key)):
                raise HTTPException(403, "This form doesn't belong to your login. Reload its page and try again.")
            if changes_redis:
                visit.refuse_if_read_only()
        return await run_in_threadpool(handler, visit)

    return endpoint
