"""Reading a request's body, within a limit."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from rerail.requests import BadRequest, load_json

_DROPPED = (
    "The server that this app is mounted in dropped the body of a request with an Upgrade header. "
    "Have the client use HTTP/1.1, or run uvicorn with --http h11."
)


async def read_body(request: Request, most: int) -> bytes:
    """Refuses a large one as soon as that is known, without waiting for the rest."""
    declared = request.headers.get("content-length", "")
    too_large = declared.isdecimal() and float(declared) > most
    body = bytearray()
    chunks = request.stream()
    try:
        while not too_large and (chunk := await anext(chunks, None)) is not None:
            body += chunk
            too_large = len(body) > most
    except ClientDisconnect:
        raise HTTPException(400, "The request was cut short.") from None
    if too_large:
        raise HTTPException(413, f"The request is over {most:,} bytes. Store the data elsewhere and refer to it.")
    if not body and "upgrade" in request.headers and (declared.strip("0") or "transfer-encoding" in request.headers):
        # Taken as empty, it would pause a whole queue instead of one task.
        raise HTTPException(400, _DROPPED)
    return bytes(body)


def json_body(body: bytes) -> Any:
    try:
        return load_json(body)
    except BadRequest as error:
        raise HTTPException(400, str(error)) from None
