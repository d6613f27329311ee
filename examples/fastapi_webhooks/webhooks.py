"""Delivers events to customers' endpoints. An endpoint that is down holds up only its own events."""

import os
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
from fastapi import FastAPI, HTTPException
from pydantic import BaseModel

from rerail import App, Circuit, GiveUp, JobNotFound, Retry, RetryAfter, current_job

RECEIVER = os.environ.get("RECEIVER_URL", "http://127.0.0.1:8001")
ENDPOINTS = {name: f"{RECEIVER}/{name}" for name in ("healthy", "busy", "down", "gone")}  # a table, in a real app
LONGEST_WAIT = 3600

app = App()
api = FastAPI()
client: httpx.AsyncClient


class Event(BaseModel):
    type: str
    data: dict[str, Any] = {}


@app.on_worker_start
async def open_client() -> None:
    global client
    client = httpx.AsyncClient(timeout=10)


@app.on_worker_stop
async def close_client() -> None:
    await client.aclose()


@app.task(
    queue="webhooks", circuit=Circuit("endpoint", failures=3, cooldown=30), retry=Retry(max_attempts=12), timeout=30
)
async def deliver(endpoint: str, event: Event) -> int:
    # The job's id is the same in every attempt, so the receiver can drop a second delivery.
    headers = {"Idempotency-Key": current_job().id}
    response = await client.post(ENDPOINTS[endpoint], json=event.model_dump(mode="json"), headers=headers)
    if response.is_success:
        return response.status_code
    if response.status_code not in (408, 429) and not response.is_server_error:
        raise GiveUp(f"HTTP {response.status_code}")
    if (wait := retry_after(response.headers.get("Retry-After", ""))) is not None:
        raise RetryAfter(wait)
    raise ConnectionError(f"HTTP {response.status_code}")


def retry_after(header: str) -> float | None:
    """The header holds seconds or a date, and comes from someone else's server."""
    try:
        wait = (
            float(header) if header.isdigit() else (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
        )
    except (ValueError, TypeError):
        return None
    return min(max(wait, 0), LONGEST_WAIT)


@api.post("/endpoints/{endpoint}/events", status_code=202)
async def publish(endpoint: str, event: Event) -> dict[str, str]:
    if endpoint not in ENDPOINTS:
        raise HTTPException(404, "No such endpoint")
    job = await deliver.using(group=endpoint).aenqueue(endpoint, event)  # each group has a circuit of its own
    return {"delivery": job.id}


@api.get("/deliveries/{id}")
async def delivery(id: str) -> dict[str, Any]:
    try:
        info = await app.job(id).ainfo()
    except JobNotFound:
        raise HTTPException(404, "No such delivery") from None
    return {"state": info.state, "attempts": [attempt.error or "ok" for attempt in info.attempts]}
