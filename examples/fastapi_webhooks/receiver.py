"""Stands in for four customers' servers."""

from fastapi import FastAPI, Header, Response

api = FastAPI()
seen: set[str] = set()


@api.post("/{endpoint}")
async def receive(endpoint: str, idempotency_key: str = Header()) -> Response:
    if endpoint == "busy" and idempotency_key not in seen:
        seen.add(idempotency_key)
        return Response(status_code=429, headers={"Retry-After": "2"})
    return Response(status_code={"down": 503, "gone": 410}.get(endpoint, 204))
