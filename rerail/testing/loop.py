"""Where the async tasks and hooks of an `app.testing()` block run."""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, ContextVar, copy_context
from typing import Any, TypeVar

from rerail.worker.loops import InlineLoop, ThreadLoop

T = TypeVar("T")

_lent: ContextVar[ThreadLoop] = ContextVar("rerail_lent_loop")


class BlockLoop(InlineLoop):
    """One loop for the whole block, as a worker has; or the test's own, while the test awaits."""

    def __init__(self) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)

    def wait(self, coroutine: Coroutine[Any, Any, T], context: Context | None = None) -> T:
        if lent := _lent.get(None):
            return lent.wait(coroutine, context)
        return _away_from_a_running_loop(lambda: self._runner.run(coroutine, context=context))

    async def lend(self, function: Callable[[], T]) -> T:
        """Call the function on a thread, with the caller's loop for whatever it waits for."""
        lent = _DjangoLoop() if "django.db" in sys.modules else _LentLoop()
        lent.loop = asyncio.get_running_loop()
        context = copy_context()
        context.run(_lent.set, lent)
        return await lent.on_thread(lambda: context.run(function))

    def close(self) -> None:
        _away_from_a_running_loop(self._runner.close)


class _LentLoop(ThreadLoop):
    async def on_thread(self, function: Callable[[], T]) -> T:
        return await asyncio.to_thread(function)


class _DjangoLoop(_LentLoop):
    """A test's transaction belongs to the thread that `sync_to_async` uses. So sync code runs on that thread, and
    while it waits for a coroutine, the thread goes on serving that coroutine's queries.
    """

    async def on_thread(self, function: Callable[[], T]) -> T:
        from asgiref.sync import sync_to_async

        return await sync_to_async(function)()

    def wait(self, coroutine: Coroutine[Any, Any, T], context: Context | None = None) -> T:
        from asgiref.sync import AsyncToSync

        async def relay() -> T:
            if context is not None:  # it was copied before this wait began, so it lacks the way back to the thread
                context.run(setattr, AsyncToSync.executors, "current", AsyncToSync.executors.current)
            return await asyncio.create_task(coroutine, context=context)

        return AsyncToSync(relay)()


def _away_from_a_running_loop(function: Callable[[], T]) -> T:
    """A thread can't run two loops, and an async test may call the sync methods."""
    if asyncio._get_running_loop() is None:
        return function()
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()
