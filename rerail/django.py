"""Glue for Django projects."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from inspect import iscoroutinefunction
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db import connections, reset_queries, transaction

from rerail.app import App
from rerail.context import CurrentJob
from rerail.task import Prepared


def install(app: App, settings: str | None = None) -> None:
    """Have workers set Django up, import each installed app's `tasks` module, and treat a job like a request.

    `settings` is the settings module, for when DJANGO_SETTINGS_MODULE isn't set.
    """
    if settings:
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", settings)
    # Not set up here: the web process may be importing this from within django.setup().
    app.include = ("rerail.django_setup", *app.include)

    @app.middleware
    def database_connections(job: CurrentJob) -> Any:
        return _around_coroutine() if iscoroutinefunction(app.definitions[job.task].function) else _around_function()


def enqueue_on_commit(job: Prepared[Any], using: str | None = None) -> str:
    """Send the job once the transaction commits, or now if there is none. Returns its id."""
    transaction.on_commit(job.enqueue, using=using)
    return job.id


@contextmanager
def _around_function() -> Iterator[None]:
    reset_queries()
    _close_stale()
    try:
        yield
    finally:
        _close_stale()


@asynccontextmanager
async def _around_coroutine() -> AsyncIterator[None]:
    # As under ASGI, the job's queries get a thread and a connection of their own, which end with it.
    async with ThreadSensitiveContext():  # type: ignore[no-untyped-call]
        try:
            yield
        finally:
            await sync_to_async(_close_all)()


def _close_stale() -> None:
    for connection in _idle_connections():
        connection.close_if_unusable_or_obsolete()


def _close_all() -> None:
    for connection in _idle_connections():
        connection.close()


def _idle_connections() -> list[Any]:
    """A transaction that is open around a job is a TestCase's, and closing its connection would break the test."""
    return [connection for connection in connections.all(initialized_only=True) if not connection.in_atomic_block]
