"""A worker's one event loop, which its async tasks and hooks share."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context
from functools import cached_property
from typing import Any, TypeVar

T = TypeVar("T")


class InlineLoop:
    """Runs in the caller's thread, and only while the caller waits for it, so a `def` task never finds it running."""

    @cached_property
    def loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.new_event_loop()

    @property
    def in_use(self) -> bool:
        return "loop" in vars(self)

    def wait(self, coroutine: Coroutine[Any, Any, T], context: Context | None = None) -> T:
        asyncio.set_event_loop(self.loop)  # a task's own asyncio.run() unsets it
        task = self.loop.create_task(coroutine, context=context)
        try:
            return self.loop.run_until_complete(task)
        finally:
            task.cancel()


class ThreadLoop(InlineLoop):
    """Runs all the time, in a thread of its own."""

    @cached_property
    def loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()
        threading.Thread(target=_run_for_ever, args=(loop,), name="rerail-loop", daemon=True).start()
        return loop

    def wait(self, coroutine: Coroutine[Any, Any, T], context: Context | None = None) -> T:
        outcome: Future[T] = Future()

        async def relay() -> None:
            try:
                outcome.set_result(await coroutine)
            except BaseException as error:
                outcome.set_exception(error)

        self.loop.call_soon_threadsafe(lambda: self.loop.create_task(relay(), context=context))
        return outcome.result()


def _run_for_ever(loop: asyncio.AbstractEventLoop) -> None:
    asyncio.set_event_loop(loop)
    while True:
        # Some job's own subtask may raise these, which asyncio lets out of the loop.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
