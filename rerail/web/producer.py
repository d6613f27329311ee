"""Enqueuing for the API, without reading every published task from Redis for each job."""

import time
from typing import Any

from rerail.app import App
from rerail.job import Job
from rerail.requests import BadRequest, JobRequests

_REMEMBER_SECONDS = 1.0


class Producer:
    def __init__(self, app: App) -> None:
        self.app = app
        self._forget()

    def enqueue(self, body: object) -> Job[Any]:
        if time.monotonic() > self._good_until:
            self._forget()
        try:
            prepared = self._requests.prepare(body)
        except BadRequest as error:
            if error.field != "task":
                raise
            self._forget()  # a deploy may have published it a moment ago
            prepared = self._requests.prepare(body)
        return prepared.enqueue()

    def _forget(self) -> None:
        self._requests = JobRequests(self.app)
        self._good_until = time.monotonic() + _REMEMBER_SECONDS
