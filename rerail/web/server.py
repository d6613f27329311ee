"""`rerail web`: the app on a socket of its own."""

import re
import secrets
import signal
import socket
from dataclasses import replace
from ipaddress import ip_address

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from rerail import logs
from rerail.errors import RerailError
from rerail.parsers import format_address
from rerail.settings import Settings
from rerail.web.app import create_app

_NOT_IN_DNS = re.compile(r"(([\w.-]+\.)?localhost|[0-9.]+|\[[0-9a-f:.]+\])(:[0-9]+)?", re.IGNORECASE)
_SHUTDOWN_SECONDS = 10


def serve(settings: Settings, host: str, port: int, read_only: bool) -> None:
    """Until TERM or INT."""
    logs.configure(settings, patient=True)
    token = settings.web_token or secrets.token_urlsafe(24)
    app: ASGIApp = create_app(replace(settings, web_token=token), read_only=read_only)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        where, why = format_address((host, port)), str(error.strerror).partition(" (while")[0]
        raise RerailError(f"Can't listen on {where}: {why}. Choose another address with --listen.") from None
    # asyncio doesn't set this on a socket that it was given, and without it each answer waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = listener.getsockname()[:2]
    if ip_address(address[0]).is_loopback:
        app = _for_local_names(app)
    else:
        logs.log.warning("other hosts can reach the dashboard over plain HTTP; put a proxy with TLS in front")
    config = uvicorn.Config(
        app,
        # With httptools, uvicorn buffers headers without limit, and drops the body of a request that offers HTTP/2.
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)
    # For a signal that comes before uvicorn has started, and for the one that it sends itself once it has stopped.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)
    # For whoever started it, on standard output. The log, which is often sent elsewhere, never has the token.
    print(f"Dashboard: http://{format_address(address)}/{' (read-only)' if read_only else ''}", flush=True)
    print("Token: as in web_token" if settings.web_token else f"Token: {token}", flush=True)
    server.run([listener])


def _for_local_names(app: ASGIApp) -> ASGIApp:
    """Another site can point its own name at the loopback address. Its pages would then count as ours."""
    refusal: ASGIApp = JSONResponse(
        {
            "error": "This server answers only to localhost and to IP addresses. "
            "A proxy in front of it should send the server's own address as the Host header.",
            "field": None,
        },
        421,
    )

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        foreign = scope["type"] == "http" and not _NOT_IN_DNS.fullmatch(Headers(scope=scope).get("host", "localhost"))
        await (refusal if foreign else app)(scope, receive, send)

    return checked
