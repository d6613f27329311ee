"""Enqueuing for the API. It is the one call that comes by the thousand, so it avoids Redis reads and threads."""

import time
from typing import Any

from starlette.concurrency import run_in_threadpool

from rerail.app import App
from rerail.requests import BadRequest, JobRequests
from rerail.task import Prepared
from rerail.web.bodies import json_body

_REMEMBER_SECONDS = 1.0
_SMALL_BYTES = 16 * 1024


class Producer:
    def __init__(self, app: App) -> None:
        self.app = app
        self._requests = JobRequests(app)
        self._good_until = 0.0

    async def enqueue(self, body: bytes) -> str:
        prepared = self._prepare_at_once(body)
        if prepared is None:
            prepared = await run_in_threadpool(self._prepare_afresh, body)
        return (await prepared.aenqueue()).id

    def _prepare_at_once(self, body: bytes) -> Prepared[Any] | None:
        """On the event loop, so only if it is quick and needs nothing from Redis."""
        if len(body) > _SMALL_BYTES or time.monotonic() > self._good_until:
            return None
        try:
            return self._requests.prepare(json_body(body))
        except BadRequest:
            return None  # a deploy may have published its task a moment ago

    def _prepare_afresh(self, body: bytes) -> Prepared[Any]:
        requests = JobRequests(self.app)
        prepared = requests.prepare(json_body(body))  # which reads the published tasks, and keeps them
        self._requests, self._good_until = requests, time.monotonic() + _REMEMBER_SECONDS
        return prepared
