"""The ASGI app: every route, and the headers that every answer carries."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.staticfiles import StaticFiles
from starlette.types import Message, Receive, Scope, Send

from rerail.errors import RerailError, SettingsError
from rerail.requests import app_without_code
from rerail.settings import Settings, load_settings
from rerail.store.store import Store
from rerail.web import api, forms, pages
from rerail.web.access import Token
from rerail.web.problems import explain
from rerail.web.producer import Producer
from rerail.web.visit import Site

_HERE = Path(__file__).parent
# Shorter than a producer's: whoever waits is better served by a prompt 503.
_PATIENCE = 2.0
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        b"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


def create_app(settings: Settings | None = None, *, read_only: bool = False) -> Starlette:
    """The dashboard and the API, to serve or to mount under any prefix. By default it loads the usual settings."""
    settings = settings or load_settings()
    if not settings.web_token:
        raise SettingsError("The dashboard needs a token. Set RERAIL_WEB_TOKEN, or web_token in the settings file.")
    codeless = app_without_code(settings)
    codeless.store = Store.connect(settings, patience=_PATIENCE)
    files = StaticFiles(directory=_HERE)
    app = _WithSafetyHeaders(
        routes=[
            *(Route(api.PREFIX + path, each, methods=[method]) for method, path, each in api.ROUTES),
            *(Route(path, each, methods=[method]) for method, path, each in (*pages.ROUTES, *forms.ROUTES)),
            # A route for each file, so that no name from a request reaches the file system.
            *(Route(f"/static/{file.name}", files, methods=["GET"]) for file in (_HERE / "static").iterdir()),
        ],
        exception_handlers={HTTPException: explain, RerailError: explain, Exception: explain},
    )
    # That redirect is built from the Host header. Every address that the app gives out is relative instead.
    app.router.redirect_slashes = False
    app.state.site = Site(Producer(codeless), codeless.admin, Token(settings.web_token), read_only)
    return app


class _WithSafetyHeaders(Starlette):
    """Not middleware, which the answer to an unexpected error bypasses."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                is_file = any(name == b"etag" for name, _ in message["headers"])
                caching = b"cache-control", b"no-cache" if is_file else b"no-store"
                message["headers"] = [*message["headers"], *_HEADERS, caching]
            await send(message)

        await super().__call__(scope, receive, send_with_headers)
