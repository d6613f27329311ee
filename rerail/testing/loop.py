"""Where the async tasks and hooks of an `app.testing()` block run."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, ContextVar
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
        lent = ThreadLoop()
        lent.loop = asyncio.get_running_loop()

        def call() -> T:
            _lent.set(lent)
            return function()

        return await asyncio.to_thread(call)

    def close(self) -> None:
        _away_from_a_running_loop(self._runner.close)


def _away_from_a_running_loop(function: Callable[[], T]) -> T:
    """A thread can't run two loops, and an async test may call the sync methods."""
    if asyncio._get_running_loop() is None:
        return function()
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()
